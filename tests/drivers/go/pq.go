package main

import (
	"context"
	"database/sql"
	"encoding/json"

	_ "github.com/lib/pq"
)

type pqDriver struct {
	one, pool *sql.DB
	tx        *sql.Tx
	// The transaction while there is one, and else the one connection.
	current interface {
		Exec(string, ...any) (sql.Result, error)
		Query(string, ...any) (*sql.Rows, error)
		Prepare(string) (*sql.Stmt, error)
	}
}

func (db *pqDriver) connect(settings string) error {
	if db.one != nil {
		db.one.Close()
		db.pool.Close()
	}
	db.one, db.pool = must(sql.Open("postgres", settings)), must(sql.Open("postgres", settings))
	db.one.SetMaxOpenConns(1)
	db.pool.SetMaxOpenConns(2)
	db.current = db.one
	return db.one.Ping()
}

func (db *pqDriver) query(pooled bool, text string, values []any) ([][]value, error) {
	source := db.current
	if pooled {
		source = db.pool
	}
	rows, err := source.Query(text, values...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	all := [][]value{}
	for rows.Next() {
		columns := must(rows.ColumnTypes())
		results, places := make([]any, len(columns)), make([]any, len(columns))
		for i := range results {
			places[i] = &results[i]
		}
		must(0, rows.Scan(places...))
		var row []value
		for i, result := range results {
			if digits, is := result.([]byte); is && columns[i].DatabaseTypeName() == "NUMERIC" {
				result = json.Number(digits)
			}
			row = append(row, encode(result))
		}
		all = append(all, row)
	}
	return all, rows.Err()
}

func (db *pqDriver) execute(text string, values []any) (int64, error) {
	result, err := db.current.Exec(text, values...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// The nearest that it has to a batch is a prepared statement.
func (db *pqDriver) batch(text string, rows [][]any) error {
	statement, err := db.current.Prepare(text)
	if err != nil {
		return err
	}
	defer statement.Close()
	for _, row := range rows {
		if _, err := statement.Exec(row...); err != nil {
			return err
		}
	}
	return nil
}

func (db *pqDriver) begin() (err error) {
	if db.tx, err = db.one.Begin(); err == nil {
		db.current = db.tx
	}
	return err
}

func (db *pqDriver) end(commit bool) error {
	db.current = db.one
	if commit {
		return db.tx.Commit()
	}
	return db.tx.Rollback()
}

func (db *pqDriver) cancel(text string, wait func()) error {
	running, stop := context.WithCancel(background)
	go func() {
		wait()
		stop()
	}()
	_, err := db.one.ExecContext(running, text)
	return err
}
