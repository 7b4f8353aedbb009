// What an application does with libsql-client-go. It prints what it sees, for the test to judge.
package main

import (
	"context"
	"database/sql"
	"fmt"
	"math"
	"os"
	"time"

	"github.com/tursodatabase/libsql-client-go/libsql"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func open(token string) *sql.DB {
	return sql.OpenDB(must(libsql.NewConnector(os.Getenv("DATABASE_URL"), libsql.WithAuthToken(token))))
}

func values(db *sql.DB) {
	must(db.Exec(`create table v(id integer primary key, n, r, s, b, paid, seen datetime, none);
		insert into v(id) values (41)`))
	seen := time.Date(2024, 2, 29, 1, 2, 3, 456789000, time.UTC)
	result := must(db.Exec("insert into v values (null, ?, ?, ?, ?, ?, ?, ?)",
		int64(math.MinInt64), 2.0, "é\x00", []byte{255}, true, seen, nil))
	fmt.Println("inserted", must(result.LastInsertId()), must(result.RowsAffected()))

	var n, r, s, b, paid, back, none any
	row := db.QueryRow("select n, r, s, b, paid, seen, none from v where id = :id", sql.Named("id", 42))
	check(row.Scan(&n, &r, &s, &b, &paid, &back, &none))
	fmt.Printf("read %v %T %q %v %v %v %v\n", n, r, s, b, paid, seen.Equal(back.(time.Time)), none)
}

func transactions(db *sql.DB) {
	for _, id := range []int{1, 2} {
		transaction := must(db.Begin())
		must(must(transaction.Prepare("insert into v(id) values (?)")).Exec(id))
		if id == 1 {
			check(transaction.Commit())
		} else {
			check(transaction.Rollback())
		}
	}
	transaction := must(db.Begin())
	_, first := transaction.Exec("insert or rollback into v(id) values (1)")
	_, second := transaction.Exec("insert into v(id) values (3)")
	fmt.Printf("%v\n%v\n", first, second)
	check(transaction.Rollback())
}

func main() {
	db := open(os.Getenv("SEALITE_PROXY_PASSWORD"))
	values(db)
	transactions(db)

	soon, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond)
	defer cancel()
	_, err := db.ExecContext(soon, "insert into v(id) select max(value) from generate_series(1, 1e15)")
	fmt.Println(err)
	must(db.Exec("insert into v(id) values (4)")) // It needs the writer's turn, which that one had.

	var ids string
	check(db.QueryRow("select group_concat(id) from v").Scan(&ids))
	fmt.Println("ids", ids)
	_, err = open("wrong").Exec("select 1")
	fmt.Println(err)
}
