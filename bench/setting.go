package main

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
)

// rivalModules lists the modules whose versions are printed with the results.
var rivalModules []string

// printSetting says what the figures were measured on.
func printSetting(runs int) {
	fmt.Printf("Medians of %d interleaved runs on %s.\n\n", runs, machine())
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, dep := range build.Deps {
			if slices.Contains(rivalModules, dep.Path) {
				fmt.Printf("- `%s` %s\n", dep.Path, dep.Version)
			}
		}
	}
}

func machine() string {
	return fmt.Sprintf("%s, %d cores, GOMAXPROCS %d, %s %s/%s",
		processor(), runtime.NumCPU(), runtime.GOMAXPROCS(0), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

func processor() string {
	info, _ := os.ReadFile("/proc/cpuinfo") // only Linux has it
	for line := range strings.Lines(string(info)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == "model name" {
			return strings.TrimSpace(value)
		}
	}
	return "an unidentified processor"
}
