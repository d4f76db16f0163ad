package main

import (
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
)

func TestEachBurstOfEditsIsLoadedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		if err := run(&out, t.TempDir()); err != nil {
			t.Fatal(err)
		}
		want := regexp.MustCompile(`^loaded {Workers:4}\nkept {Workers:4}: .+\nloaded {Workers:8}\n$`)
		if !want.MatchString(out.String()) {
			t.Errorf("got:\n%swant a match for %s", &out, want)
		}
	})
}
