// Command generate writes the JSON Schema, the AsyncAPI document and the list of what is published, from
// the Protobuf files and the calls in pkg/api. Run it in the schemas directory.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
)

const (
	schemaFile    = "ballast.schema.json"
	asyncAPIFile  = "asyncapi.json"
	publishedFile = "published.txt"
)

// object is a JSON object. Its keys are written in order, so the output is stable.
type object = map[string]any

func main() {
	files, err := generate(context.Background(), ".")
	for name, content := range files {
		if err == nil {
			err = os.WriteFile(name, content, 0o644)
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "generate:", err)
		os.Exit(1)
	}
}

// generate returns what the files in the schemas directory are to hold. It refuses a breaking change.
func generate(ctx context.Context, dir string) (map[string][]byte, error) {
	source, err := readSource(ctx, dir)
	if err != nil {
		return nil, err
	}
	before, err := os.ReadFile(filepath.Join(dir, publishedFile))
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{}
	if files[publishedFile], err = publish(source, string(before)); err != nil {
		return nil, err
	}
	for name, document := range map[string]object{schemaFile: jsonSchema(source), asyncAPIFile: asyncAPI(source)} {
		var text bytes.Buffer
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "  ")
		if err := encoder.Encode(document); err != nil {
			return nil, err
		}
		files[name] = text.Bytes()
	}
	return files, nil
}
