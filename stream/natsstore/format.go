package natsstore

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/sheaf/sheaf/stream"
)

const (
	formatHeader     = "Sheaf-Format"
	messageFormat    = "2"
	oldMessageFormat = "1" // has no claims, aborts or tags

	// The JetStream stream's settings have a version of their own, in its metadata.
	formatKey      = "sheaf.format"
	settingsFormat = "1"
)

// subjects is the two tokens that all of one stream's subjects begin with.
type subjects string

// everyStream is the wildcard for all the streams of a prefix.
func everyStream(prefix string) subjects { return subjects(prefix + ".*") }

func subjectsOf(prefix, name string) subjects {
	var b strings.Builder
	b.WriteString(prefix + ".")
	for _, c := range []byte(name) {
		if 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' || c == '_' {
			b.WriteByte(c)
		} else {
			fmt.Fprintf(&b, "%%%02X", c)
		}
	}
	return subjects(b.String())
}

// JetStream stores the first two. The others are plain messages.
func (s subjects) log() string      { return string(s) + ".log" }
func (s subjects) archive() string  { return string(s) + ".archive" }
func (s subjects) appended() string { return string(s) + ".appended" }
func (s subjects) turn() string     { return string(s) + turnSuffix }

const turnSuffix = ".turn"

// A message is one that JetStream has stored.
type message struct {
	Subject  string
	Sequence uint64
	Header   nats.Header
	Data     []byte
}

func (m message) unreadable(why string) error {
	return fmt.Errorf("%w: message %d on %s %s", stream.ErrFormat, m.Sequence, m.Subject, why)
}

func (m message) checkFormat() error {
	if why := formatFault(m.Header.Get(formatHeader), oldMessageFormat, messageFormat); why != "" {
		return m.unreadable(why)
	}
	return nil
}

// formatFault says what is wrong with a format version, if anything.
func formatFault(version string, known ...string) string {
	switch {
	case slices.Contains(known, version):
		return ""
	case version == "":
		return "holds something else than Sheaf's data"
	}
	return fmt.Sprintf("has format version %s, and this release reads version %s", version, strings.Join(known, " or "))
}
