package jobfile

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestDecodeGivesTheSameTextHoweverTheFileWasSaved(t *testing.T) {
	const text = "#!/bin/sh\necho größe\n"
	windows := strings.ReplaceAll(text, "\n", "\r\n")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	if err != nil {
		t.Fatal(err)
	}
	for _, saved := range []string{text, windows, "\ufeff" + windows, wide, strings.ReplaceAll(text, "\n", "\r"), strings.Replace(text, "\n", "\r\n", 1)} {
		if file, err := Decode("f", []byte(saved)); err != nil || file.Text != text {
			t.Errorf("%q became %q, %v", saved, file.Text, err)
		}
	}
}

func TestDecodeKeepsOtherBytes(t *testing.T) {
	const text = "cat caf\xe9\nprintf 'a\rb'\n"
	if file, err := Decode("f", []byte(text)); err != nil || file.Text != text {
		t.Errorf("got %q, %v", file.Text, err)
	}
}

func TestDecodeRefusals(t *testing.T) {
	for data, want := range map[string]string{
		"one\ntwo\x00":                  "f:2: a NUL byte",
		" \r\n":                         "f: the file is empty",
		strings.Repeat("#", MaxBytes+1): "f: a job file may hold at most 3 MiB",
	} {
		if _, err := Decode("f", []byte(data)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestSize(t *testing.T) {
	for text, want := range map[string]int64{
		"0": 0, "3": 3 * MB, "7b": 7, "2w": 8, "1KB": KB, "1kw": 4 * KB, "1.5Gb": 3 * GB / 2, "110 GB": 110 * GB, "2G": 2 * GB,
		"1GiB": GB, ".5k": 512, "0.1b": 1, "1eb": 1 << 60,
	} {
		if got, err := Size(text, MB); got != want || err != nil {
			t.Errorf("%s is %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "gb", "-1", "1e3", "1,5gb", "1.2.3", "3 apples", "8eb", "1ib", "NaN"} {
		if got, err := Size(text, MB); err == nil {
			t.Errorf("%q was read as %d", text, got)
		}
	}
}

func TestNearest(t *testing.T) {
	known := []string{"node", "class", "wall_clock_limit", "queue"}
	for word, want := range map[string]string{
		"nodes": "node", "ndoe": "node", "CLAS": "class", "wallclock_limit": "wall_clock_limit", "ranks": "", "n": "", "": "",
	} {
		if got := Nearest(word, known); got != want {
			t.Errorf("%q is near %q, want %q", word, got, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte("\xff\xfea\x00\r\x00\n\x00"))
	f.Add([]byte("1.5 gb"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if file, err := Decode("f", data); err == nil && strings.Contains(file.Text, "\x00") {
			t.Error("a NUL got through")
		}
		if size, err := Size(string(data), MB); err == nil && size < 0 {
			t.Error("a negative size")
		}
	})
}
