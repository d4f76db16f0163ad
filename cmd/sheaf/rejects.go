package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// openRejects opens the rejects file for appending, and reports whether it made it.
func openRejects(path string) (f *os.File, made bool, err error) {
	_, err = os.Lstat(path)
	made = errors.Is(err, fs.ErrNotExist)
	f, err = os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
	return f, made, err
}

// checkRejects finds out, before any line depends on it, that the file can be written.
func checkRejects(path string) error {
	if path == "" {
		return nil
	}
	f, made, err := openRejects(path)
	if err != nil {
		return failure{exitFile, err}
	}
	if f.Close(); made {
		return os.Remove(path)
	}
	return nil
}

// saveRejects appends text to the file at path. If that is empty or fails, a
// temporary file does. It returns the name of the one it used.
func saveRejects(path string, text []byte, delimiter byte) (string, error) {
	if path != "" {
		f, _, err := openRejects(path)
		if err == nil {
			err = appendLines(f, text, delimiter)
		}
		if err == nil {
			return path, nil
		}
		fmt.Fprintln(os.Stderr, "sheaf:", err)
	}
	f, err := os.CreateTemp("", "sheaf-rejects-*")
	if err != nil {
		return "", err
	}
	return f.Name(), appendLines(f, text, delimiter)
}

// appendLines writes text on a line of its own, and closes f.
func appendLines(f *os.File, text []byte, delimiter byte) error {
	info, err := f.Stat()
	if err != nil {
		return errors.Join(err, f.Close())
	}
	last := []byte{delimiter}
	if _, _ = f.ReadAt(last, info.Size()-1); last[0] != delimiter { // An empty file has no last byte.
		text = append([]byte{delimiter}, text...)
	}
	if _, err = f.Write(text); err == nil && info.Mode().IsRegular() {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}
