// Reload reads a config file again once a burst of changes has ended. It thus
// skips the half-written states in between, and it keeps the last good
// settings if the file ends up broken.
//
//	go run ./examples/reload
//
// The program edits a temporary file itself. In a service, a file watcher or
// SIGHUP would report the changes.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/sheaf/sheaf/pace"
)

const quiet = 200 * time.Millisecond

type settings struct {
	Workers int `json:"workers"`
}

// A config holds the last good settings of a file, for any goroutine to read.
type config struct {
	path    string
	current atomic.Pointer[settings]
}

func (c *config) load() error {
	text, err := os.ReadFile(c.path)
	if err != nil {
		return err
	}
	var s settings
	if err := json.Unmarshal(text, &s); err != nil {
		return err
	}
	c.current.Store(&s)
	return nil
}

// An edit is a write to the file, and the pause that follows.
type edit struct {
	text  string
	pause time.Duration
}

var edits = []edit{
	// An editor truncates the file, then writes it in pieces.
	{``, quiet / 10},
	{`{"work`, quiet / 10},
	{`{"workers": 4}`, 2 * quiet},
	// A mistake is saved.
	{`{"workers": }`, 2 * quiet},
	// It is mended just before the program ends.
	{`{"workers": 8}`, 0},
}

func run(out io.Writer, dir string) error {
	cfg := &config{path: filepath.Join(dir, "config.json")}
	cfg.current.Store(&settings{Workers: 1})

	reload := pace.Debounce(quiet, func() {
		if err := cfg.load(); err != nil {
			fmt.Fprintf(out, "kept %+v: %v\n", *cfg.current.Load(), err)
			return
		}
		fmt.Fprintf(out, "loaded %+v\n", *cfg.current.Load())
	})
	err := applyEdits(cfg.path, reload.Call)
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	return errors.Join(err, reload.Close(ctx)) // Close runs a pending reload
}

// applyEdits stands in for an editor and a file watcher.
func applyEdits(path string, changed func()) error {
	for _, e := range edits {
		if err := os.WriteFile(path, []byte(e.text), 0o600); err != nil {
			return err
		}
		changed()
		time.Sleep(e.pause)
	}
	return nil
}

func main() {
	dir, err := os.MkdirTemp("", "reload")
	if err != nil {
		log.Fatal(err)
	}
	if err := errors.Join(run(os.Stdout, dir), os.RemoveAll(dir)); err != nil {
		log.Fatal(err)
	}
}
