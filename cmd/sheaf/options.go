package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"path/filepath"
	"time"
)

const usage = `Usage: sheaf [flags] [--] command [argument...]

Runs the command once for each batch of input lines, with the lines on its
standard input. No shell ever sees a line.

  -size N         lines in a batch (default 1000)
  -wait TIME      how long a line waits for company, such as 500ms (default 1s)
  -bytes N        bytes in a batch, and so in a line (default 33554432, 32 MiB)
  -0              lines end with NUL, not newline
  -args           append the lines to the arguments, without their line ends;
                  empty lines are skipped
  -parallel N     commands running at once (default 1, which keeps the order)
  -attempts N     runs of a batch that fails (default 1)
  -timeout TIME   kill a run after this long (default never)
  -spool FILE     keep undelivered lines in FILE, for the next run with it
  -salvage FILE   print the intact undelivered lines of a spool, and exit
  -rejects FILE   append undelivered lines to FILE (default a temporary file)
  -version        print the version, and exit

Examples:
  tail -F app.log | sheaf -size 500 -wait 2s -- ./upload.sh
  find . -name '*.tmp' -print0 | sheaf -0 -args -- rm --
  ./events | sheaf -spool events.spool -attempts 5 -- curl -fsS --data-binary @- "$URL"

The end of input, SIGINT and SIGTERM send what has been read. A second signal,
or a batch that fails, stops at once and saves what was not delivered.

Exit codes:
  0    every line that was read was delivered
  1    a batch failed
  2    bad flags
  3    bad input: a line too long, cut short or unfit for an argument
  4    the spool or the rejects file cannot be used
  127  the command was not found
  130  stopped by a second signal
`

type options struct {
	size, bytes, parallel, attempts int
	wait, timeout                   time.Duration
	nul, args, version              bool
	spool, salvage, rejects         string
	command                         []string
}

func parseOptions(args []string) (o options, err error) {
	flags := flag.NewFlagSet("sheaf", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.IntVar(&o.size, "size", 1000, "")
	flags.DurationVar(&o.wait, "wait", time.Second, "")
	flags.IntVar(&o.bytes, "bytes", 32<<20, "")
	flags.BoolVar(&o.nul, "0", false, "")
	flags.BoolVar(&o.args, "args", false, "")
	flags.IntVar(&o.parallel, "parallel", 1, "")
	flags.IntVar(&o.attempts, "attempts", 1, "")
	flags.DurationVar(&o.timeout, "timeout", 0, "")
	flags.StringVar(&o.spool, "spool", "", "")
	flags.StringVar(&o.salvage, "salvage", "", "")
	flags.StringVar(&o.rejects, "rejects", "", "")
	flags.BoolVar(&o.version, "version", false, "")
	if err := flags.Parse(args); err != nil || o.version || o.salvage != "" {
		return o, err
	}
	o.command = flags.Args()
	err = cmp.Or(
		atLeast("size", o.size, 1), atLeast("bytes", o.bytes, 1), atLeast("parallel", o.parallel, 1),
		atLeast("attempts", o.attempts, 1), atLeast("wait", o.wait, 0), atLeast("timeout", o.timeout, 0))
	switch {
	case err != nil:
	case len(o.command) == 0:
		err = errors.New("no command given")
	case o.spool != "" && filepath.Clean(o.spool) == filepath.Clean(o.rejects):
		err = errors.New("-spool and -rejects name the same file")
	}
	return o, err
}

func atLeast[N int | time.Duration](name string, value, least N) error {
	if value < least {
		return fmt.Errorf("-%s is %v, and must be at least %v", name, value, least)
	}
	return nil
}

func (o options) delimiter() byte {
	if o.nul {
		return 0
	}
	return '\n'
}
