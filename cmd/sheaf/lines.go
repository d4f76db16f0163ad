package main

import (
	"bytes"
	"strings"
)

// A line is kept as it was read, with its delimiter if it had one.

// A splitter cuts input into lines.
type splitter struct {
	options
	limit    int    // bytes in a line
	number   int    // lines cut so far, skipped ones included
	fragment []byte // read, and not yet part of a line
	lines    []string
}

const byteOrderMark = "\uFEFF"

// split returns the lines that data completes, which are valid until the next
// call. After an error, the fragment begins with the line at fault.
func (s *splitter) split(data []byte) ([]string, error) {
	end := bytes.LastIndexByte(data, s.delimiter()) + 1
	if end == 0 {
		if s.fragment = append(s.fragment, data...); len(s.fragment)-len(byteOrderMark) > s.limit {
			return nil, s.tooLong()
		}
		return nil, nil
	}
	text := string(s.fragment) + string(data[:end]) // the lines share it
	s.fragment = append(s.fragment[:0], data[end:]...)
	return s.cut(text)
}

// finish returns the last line, if the input did not end with a delimiter.
func (s *splitter) finish() ([]string, error) {
	text := string(s.fragment)
	s.fragment = nil
	return s.cut(text)
}

func (s *splitter) cut(text string) ([]string, error) {
	clear(s.lines)
	s.lines = s.lines[:0]
	if s.args && !s.nul && s.number == 0 {
		text = strings.TrimPrefix(text, byteOrderMark)
	}
	for delimiter := s.delimiter(); text != ""; s.number++ {
		line := text
		if i := strings.IndexByte(text, delimiter); i >= 0 {
			line = text[:i+1]
		}
		if err := s.check(line); err != nil {
			s.fragment = append([]byte(text), s.fragment...)
			return s.lines, err
		}
		if text = text[len(line):]; !s.args || s.argument(line) != "" {
			s.lines = append(s.lines, line)
		}
	}
	return s.lines, nil
}

func (s *splitter) check(line string) error {
	switch {
	case len(line) > s.limit:
		return s.tooLong()
	case s.args && !s.nul && strings.IndexByte(line, 0) >= 0:
		return failf(exitInput, "line %d has a NUL byte, which an argument cannot: is the input UTF-16, or meant for -0?", s.number+1)
	}
	return nil
}

func (s *splitter) tooLong() error {
	return failf(exitInput, "line %d is longer than the limit of %d bytes", s.number+1, s.limit)
}

// argument returns line without its ending.
func (o *options) argument(line string) string {
	if o.nul {
		return strings.TrimSuffix(line, "\x00")
	}
	return strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")
}

// join restores the input. A line that ended one run's input with no delimiter
// gets one if a later run's lines follow it.
func join(lines []string, delimiter byte) []byte {
	size := 1
	for _, line := range lines {
		size += len(line)
	}
	text := make([]byte, 0, size)
	for _, line := range lines {
		if len(text) > 0 && text[len(text)-1] != delimiter {
			text = append(text, delimiter)
		}
		text = append(text, line...)
	}
	return text
}
