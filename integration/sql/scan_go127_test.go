//go:build go1.27

package sql_test

import (
	"fmt"
	"testing"

	"github.com/waggle/waggle/wagglesql"
)

func TestPGXScansAnArrayIntoASlice(t *testing.T) {
	db := wagglesql.OpenDB(newGate(), postgres(t))
	defer db.Close()
	var got []int
	check(t, db.QueryRowContext(t.Context(), "SELECT ARRAY[1, 2]").Scan(&got))
	want(t, "the array", fmt.Sprint(got), "[1 2]")
}
