package main

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"
)

var background = context.Background()

type pgxDriver struct {
	conn *pgx.Conn
	pool *pgxpool.Pool
	tx   pgx.Tx
}

func (db *pgxDriver) connect(settings string) (err error) {
	if db.conn != nil {
		db.conn.Close(background)
		db.pool.Close()
	}
	db.pool = must(pgxpool.New(background, settings+" pool_max_conns=2"))
	db.conn, err = pgx.Connect(background, settings)
	return err
}

func (db *pgxDriver) query(pooled bool, sql string, values []any) ([][]value, error) {
	query := db.conn.Query
	if pooled {
		if err := db.pool.Ping(background); err != nil {
			return nil, err
		}
		query = db.pool.Query
	}
	rows, _ := query(background, sql, values...) // The rows have the error too.
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (encoded []value, err error) {
		results, err := row.Values()
		for _, result := range results {
			if number, is := result.(pgtype.Numeric); is {
				result = json.Number(must(number.MarshalJSON()))
			}
			encoded = append(encoded, encode(result))
		}
		return encoded, err
	})
}

func (db *pgxDriver) execute(sql string, values []any) (int64, error) {
	tag, err := db.conn.Exec(background, sql, values...)
	return tag.RowsAffected(), err
}

func (db *pgxDriver) batch(sql string, rows [][]any) error {
	var batch pgx.Batch
	for _, row := range rows {
		batch.Queue(sql, row...)
	}
	return db.conn.SendBatch(background, &batch).Close()
}

func (db *pgxDriver) begin() (err error) {
	db.tx, err = db.conn.Begin(background)
	return err
}

func (db *pgxDriver) end(commit bool) error {
	if commit {
		return db.tx.Commit(background)
	}
	return db.tx.Rollback(background)
}

// By default a context that ends makes pgx close the connection, which would show less.
func (db *pgxDriver) cancel(sql string, wait func()) error {
	sent := make(chan error)
	go func() {
		wait()
		sent <- db.conn.PgConn().CancelRequest(background)
	}()
	_, err := db.conn.Exec(background, sql)
	return errors.Join(err, <-sent)
}
