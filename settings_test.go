package sheaf

import (
	"testing"

	"github.com/sheaf/sheaf/internal/fields/fieldstest"
	"github.com/sheaf/sheaf/internal/shell"
)

type passedOn[K comparable] struct {
	settings shell.Settings
	hooks    shell.Hooks[K, int]
}

func TestEachFieldReachesTheShell(t *testing.T) {
	if ignored := fieldstest.Ignored(t, Config[int]{}, func(c Config[int]) passedOn[shell.Unkeyed] {
		return passedOn[shell.Unkeyed]{settingsOf(c), c.hooks()}
	}); ignored != "" {
		t.Errorf("these fields of Config are ignored: %s", ignored)
	}
	if ignored := fieldstest.Ignored(t, KeyedConfig[int, int]{}, func(c KeyedConfig[int, int]) passedOn[int] {
		return passedOn[int]{settingsOf(c), c.hooks()}
	}); ignored != "" {
		t.Errorf("these fields of KeyedConfig are ignored: %s", ignored)
	}
}
