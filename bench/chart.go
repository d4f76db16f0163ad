package main

import (
	"cmp"
	"fmt"
	"html"
	"os"
	"slices"
	"strings"
)

const chartPath = "../docs/bench.svg"

// The chart's measures, in pixels.
const (
	chartMargin = 24
	chartHeader = 72
	panelWidth  = 400
	labelWidth  = 130
	longestBar  = 215
	barPitch    = 22
)

// A panel is one group of bars.
type panel struct {
	title string
	bars  []result
}

// drawChart writes panels two abreast and on one scale, with the fastest bar of each on top.
func drawChart(title string, panels []panel) error {
	var slowest float64
	for _, p := range panels {
		slices.SortFunc(p.bars, func(a, b result) int { return cmp.Compare(a.ns, b.ns) })
		slowest = max(slowest, p.bars[len(p.bars)-1].ns)
	}
	panelHeight := (len(panels[0].bars) + 2) * barPitch
	width, height := 2*chartMargin+2*panelWidth, chartHeader+(len(panels)+1)/2*panelHeight

	var svg strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	line(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" `+
		`font-family="Helvetica, Arial, sans-serif" font-size="13" fill="#1f2933">`, width, height)
	line(`<title>%s</title>`, title)
	line(`<rect width="100%%" height="100%%" rx="8" fill="#fbfaf7"/>`)
	line(`<text x="%d" y="32" font-size="17" font-weight="bold">%s</text>`, chartMargin, title)
	line(`<text x="%d" y="52" fill="#616e7c">Shorter is faster. Measured on %s.</text>`, chartMargin, html.EscapeString(machine()))
	for i, p := range panels {
		line(`<g transform="translate(%d %d)">`, chartMargin+i%2*panelWidth, chartHeader+i/2*panelHeight)
		line(`<text x="%d" y="14" font-weight="bold">%s</text>`, labelWidth, p.title)
		for j, bar := range p.bars {
			y, ns := (j+1)*barPitch, bar.ns
			label, colour, length := bar.name, "#b8c0c9", longestBar*ns/slowest
			if bar.name == "sheaf" {
				label, colour = "Sheaf", "#d9822b"
			}
			if bar.name == "mutex" {
				label, colour = "hand-written "+bar.name, "#52606d"
			}
			line(`<text x="%d" y="%d" text-anchor="end">%s</text>`, labelWidth-8, y+13, label)
			line(`<rect x="%d" y="%d" width="%.1f" height="16" rx="2" fill="%s"/>`, labelWidth, y, length, colour)
			line(`<text x="%.1f" y="%d">%s</text>`, labelWidth+length+6, y+13, number(ns))
		}
		line(`</g>`)
	}
	line(`</svg>`)
	return os.WriteFile(chartPath, []byte(svg.String()), 0o644)
}
