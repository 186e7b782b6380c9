package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheGeneratedFilesAreCurrentAndNothingPublishedIsBroken(t *testing.T) {
	files, err := generate(t.Context(), "..")
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range files {
		if got, err := os.ReadFile(filepath.Join("..", name)); err != nil || !bytes.Equal(got, want) {
			t.Errorf("schemas/%s is out of date (%v): run `make generate`", name, err)
		}
	}
}

func TestBreakingChangesAreRefusedAndAdditionsAreNot(t *testing.T) {
	const api, calls = "schemas/ballast/v1/api.proto", "pkg/api/api.go"
	for name, change := range map[string]struct{ file, from, to, broken string }{
		"a new field":        {api, "bool test_only = 3;", "bool test_only = 3; bool urgent = 90;", ""},
		"a new enum value":   {api, "ERROR_CODE_DENIED = 3;", "ERROR_CODE_DENIED = 3; ERROR_CODE_BUSY = 90;", ""},
		"a removed field":    {api, "bool test_only = 3;", "", "SubmitRequest 3 test_only"},
		"a renamed field":    {api, "bool test_only = 3;", "bool dry_run = 3;", "SubmitRequest 3 test_only"},
		"a renumbered field": {api, "bool test_only = 3;", "bool test_only = 90;", "SubmitRequest 3 test_only"},
		"a new type":         {api, "bool test_only = 3;", "uint32 test_only = 3;", "SubmitRequest 3 test_only"},
		"a list for a value": {api, "bool test_only = 3;", "repeated bool test_only = 3;", "SubmitRequest 3 test_only"},
		"a renamed value":    {api, "ERROR_CODE_DENIED", "ERROR_CODE_FORBIDDEN", "ErrorCode 3 ERROR_CODE_DENIED"},
		"a renamed call":     {calls, `{"wait"}`, `{"await"}`, "call wait"},
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			for _, dir := range []string{"schemas", "pkg/api"} {
				if err := os.CopyFS(filepath.Join(root, dir), os.DirFS(filepath.Join("../..", dir))); err != nil {
					t.Fatal(err)
				}
			}
			path := filepath.Join(root, change.file)
			text, err := os.ReadFile(path)
			if err != nil || !bytes.Contains(text, []byte(change.from)) {
				t.Fatalf("%s lacks %q (%v)", change.file, change.from, err)
			}
			if err := os.WriteFile(path, bytes.Replace(text, []byte(change.from), []byte(change.to), 1), 0o644); err != nil {
				t.Fatal(err)
			}
			_, err = generate(t.Context(), filepath.Join(root, "schemas"))
			if (err == nil) != (change.broken == "") || err != nil && !strings.Contains(err.Error(), change.broken) {
				t.Errorf("got %v, want a refusal that names %q", err, change.broken)
			}
		})
	}
}
