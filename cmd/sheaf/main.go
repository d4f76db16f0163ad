// Sheaf runs a command once for each batch of its input lines. Unlike xargs it
// has a clock, so it can batch a live pipe:
//
//	tail -F app.log | sheaf -size 500 -wait 2s -- ./upload.sh
//
// See sheaf -h for the flags and exit codes.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"strings"
)

const (
	exitBatch    = 1
	exitUsage    = 2
	exitInput    = 3
	exitFile     = 4
	exitNotFound = 127
	exitStopped  = 130
)

// A failure is an error with the exit code that it calls for.
type failure struct {
	code int
	error
}

func (f failure) Unwrap() error { return f.error }

func failf(code int, format string, args ...any) error {
	return failure{code, fmt.Errorf(format, args...)}
}

func main() {
	opts, err := parseOptions(os.Args[1:])
	switch {
	case errors.Is(err, flag.ErrHelp):
		fmt.Print(usage)
		return
	case err != nil:
		err = failf(exitUsage, "%w\nsee sheaf -h", err)
	case opts.version:
		fmt.Println("sheaf", version())
	case opts.salvage != "":
		err = salvage(opts.salvage, opts.delimiter())
	default:
		err = run(opts)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "sheaf:", strings.ReplaceAll(err.Error(), "\n", "\nsheaf: "))
		f := failure{code: exitBatch}
		errors.As(err, &f)
		os.Exit(f.code)
	}
}

func version() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		return build.Main.Version
	}
	return "(unknown)"
}
