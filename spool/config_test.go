package spool

import (
	"testing"

	"github.com/sheaf/sheaf/internal/fields/fieldstest"
)

func TestEachFieldGetsThrough(t *testing.T) {
	if ignored := fieldstest.Ignored(t, Config[int]{}, Config[int].withOneKey); ignored != "" {
		t.Errorf("a spool without keys ignores %s", ignored)
	}
	const code = "Encode Decode OnError OnDrop Observer"
	if ignored := fieldstest.Ignored(t, KeyedConfig[int, int]{}, KeyedConfig[int, int].settings); ignored != code {
		t.Errorf("the shell's settings do not get %s, want only %s", ignored, code)
	}
}
