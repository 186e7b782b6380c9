package store

import (
	"io/fs"
	"regexp"
	"slices"
	"testing"
)

func TestADumpHoldsEveryTable(t *testing.T) {
	files, _ := fs.Glob(migrations, "migrations/*.sql")
	var created []string
	for _, file := range files {
		text, _ := migrations.ReadFile(file)
		for _, match := range regexp.MustCompile(`CREATE TABLE IF NOT EXISTS (\w+)`).FindAllSubmatch(text, -1) {
			created = append(created, string(match[1]))
		}
	}
	if slices.Sort(created); !slices.Equal(created, slices.Sorted(slices.Values(tables))) {
		t.Errorf("the migrations create %v, and a dump holds %v", created, tables)
	}
}
