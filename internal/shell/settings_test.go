package shell

import (
	"testing"

	"github.com/sheaf/sheaf/internal/engine"
	"github.com/sheaf/sheaf/internal/fields/fieldstest"
)

func TestEachSettingReachesTheEngine(t *testing.T) {
	hooks := Hooks[int, int]{SizeOf: func(int) int { return 1 }, Blame: func(_ int, err error) error { return err }}
	ignored := fieldstest.Ignored(t, Settings{FailurePolicy: engine.Keep}, func(s Settings) engine.Config[int, int] {
		cfg, err := resolve(s, &hooks)
		if err != nil {
			t.Fatal(err)
		}
		return cfg
	})
	if ignored != "Logger" { // which is the shell's own
		t.Errorf("the engine does not get: %s", ignored)
	}
}
