// A service that keeps notes in Sealite, through `sealite proxy` and pgx's pool.
//
//	sealite proxy --port 5432 &
//	PGHOST=127.0.0.1 PGPORT=5432 PGPASSWORD=$SEALITE_PROXY_PASSWORD PORT=8080 go run .
package main

import (
	"context"
	"encoding/json"
	"log"
	"net/http"
	"os"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

type note struct {
	ID   int64  `json:"id"`
	Text string `json:"text"`
}

type service struct{ pool *pgxpool.Pool }

func (s service) add(w http.ResponseWriter, r *http.Request) {
	var added note
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<20)).Decode(&added)
	if err != nil || added.Text == "" {
		http.Error(w, `send JSON such as {"text": "a note"}`, http.StatusBadRequest)
		return
	}
	// Outside a transaction, the server sends the row only once the commit is safe.
	row := s.pool.QueryRow(r.Context(), "insert into notes(text) values ($1) returning id", added.Text)
	err = row.Scan(&added.ID)
	reply(w, http.StatusCreated, added, err)
}

func (s service) list(w http.ResponseWriter, r *http.Request) {
	rows, _ := s.pool.Query(r.Context(), "select id, text from notes order by id")
	notes, err := pgx.CollectRows(rows, pgx.RowToStructByPos[note]) // It has Query's error too.
	reply(w, http.StatusOK, notes, err)
}

// A failed insert is not tried again here: if the connection was lost, it may have committed.
// The pool replaces lost connections by itself.
func reply(w http.ResponseWriter, status int, body any, err error) {
	if err != nil {
		log.Print(err)
		http.Error(w, "the database is unavailable", http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	json.NewEncoder(w).Encode(body)
}

func main() {
	pool, err := pgxpool.New(context.Background(), "") // It reads the PG* variables.
	if err != nil {
		log.Fatal(err)
	}
	schema := "create table if not exists notes(id integer primary key, text text not null)"
	if _, err := pool.Exec(context.Background(), schema); err != nil {
		log.Fatal(err)
	}
	http.HandleFunc("POST /notes", service{pool}.add)
	http.HandleFunc("GET /notes", service{pool}.list)
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT"), nil))
}
