// Carries out requests through pgx or lib/pq, as the argument says. ../runner.py describes them.
package main

import (
	"bufio"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
	"time"
)

type value = *[2]string

type request struct {
	Op, SQL, Host, User, Password, Database, Zone string
	Port, Size                                    int
	TLS                                           bool
	Values                                        []value
	Batch                                         [][]value
}

type driver interface {
	connect(settings string) error
	query(pooled bool, sql string, values []any) ([][]value, error)
	execute(sql string, values []any) (int64, error)
	batch(sql string, rows [][]any) error
	begin() error
	end(commit bool) error
	// cancel runs the statement, and cancels it once wait has returned.
	cancel(sql string, wait func()) error
}

var input = bufio.NewReader(os.Stdin)

func must[T any](result T, err error) T {
	if err != nil {
		panic(err)
	}
	return result
}

func decodeOne(kind, text string) any {
	switch kind {
	case "bool":
		return text == "true"
	case "int":
		return must(strconv.ParseInt(text, 10, 64))
	case "float":
		return must(strconv.ParseFloat(text, 64))
	case "bytes":
		return must(hex.DecodeString(text))
	case "date":
		return must(time.ParseInLocation(time.DateOnly, text, time.Local))
	case "timestamp":
		return must(time.ParseInLocation("2006-01-02T15:04:05", text, time.Local))
	case "instant":
		return must(time.Parse(time.RFC3339, text))
	}
	return text
}

func decode(values []value) []any {
	decoded := make([]any, len(values))
	for i, each := range values {
		if each != nil {
			decoded[i] = decodeOne(each[0], each[1])
		}
	}
	return decoded
}

func encode(result any) value {
	switch result := result.(type) {
	case nil:
		return nil
	case int32, int64, float64, json.Number:
		return &[2]string{"number", fmt.Sprint(result)}
	case string:
		return &[2]string{"text", result}
	case []byte:
		return &[2]string{"bytes", hex.EncodeToString(result)}
	case time.Time:
		return &[2]string{"Time", result.UTC().Format(time.RFC3339Nano)}
	}
	return &[2]string{fmt.Sprintf("%T", result), fmt.Sprint(result)}
}

func settingsOf(asked request) string {
	if asked.Host == "" {
		return ""
	}
	mode := map[bool]string{true: "require", false: "disable"}[asked.TLS]
	return fmt.Sprintf("host=%s port=%d user=%s password=%s dbname=%s sslmode=%s",
		asked.Host, asked.Port, asked.User, asked.Password, asked.Database, mode)
}

func queryAtOnce(db driver, asked request) ([][]value, error) {
	var group sync.WaitGroup
	results, failures := make([][][]value, asked.Size), make([]error, asked.Size)
	for i := range asked.Size {
		group.Add(1)
		go func() {
			defer group.Done()
			results[i], failures[i] = db.query(true, asked.SQL, decode(asked.Values))
		}()
	}
	group.Wait()
	all := [][]value{}
	for _, rows := range results {
		all = append(all, rows...)
	}
	return all, errors.Join(failures...)
}

func carryOut(db driver, asked request) (reply map[string]any, err error) {
	reply = map[string]any{}
	switch asked.Op {
	case "connect":
		time.Local = must(time.LoadLocation(asked.Zone))
		err = db.connect(settingsOf(asked))
	case "query", "cursor": // Neither driver has a fetch size: both stream.
		reply["rows"], err = db.query(false, asked.SQL, decode(asked.Values))
	case "pool":
		reply["rows"], err = queryAtOnce(db, asked)
	case "execute":
		reply["count"], err = db.execute(asked.SQL, decode(asked.Values))
	case "batch":
		var rows [][]any
		for _, row := range asked.Batch {
			rows = append(rows, decode(row))
		}
		err = db.batch(asked.SQL, rows)
	case "begin":
		err = db.begin()
	case "commit", "rollback":
		err = db.end(asked.Op == "commit")
	case "cancel":
		err = db.cancel(asked.SQL, func() { must(input.ReadBytes('\n')) })
	}
	return reply, err
}

func main() {
	db := map[string]driver{"pgx": &pgxDriver{}, "pq": &pqDriver{}}[os.Args[1]]
	for line, err := input.ReadBytes('\n'); err == nil; line, err = input.ReadBytes('\n') {
		var asked request
		must(0, json.Unmarshal(line, &asked))
		reply, failure := carryOut(db, asked)
		if failure != nil {
			reply = map[string]any{"error": "driver", "message": failure.Error()}
			var fromServer interface{ SQLState() string }
			if errors.As(failure, &fromServer) {
				reply["error"] = fromServer.SQLState()
			}
		}
		must(0, json.NewEncoder(os.Stdout).Encode(reply))
	}
}
