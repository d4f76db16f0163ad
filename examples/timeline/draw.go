package main

import (
	"fmt"
	"strings"
	"time"
)

// The layout, in pixels.
const (
	width     = 860
	left      = 210
	right     = width - 40
	rowHeight = 62
	margin    = 20
)

const (
	gridStep = 200 * time.Millisecond
	ink      = "#1f2328"
	muted    = "#59636e"
)

var rowColours = []string{muted, "#8250df", "#bc4c00", "#0969da"}

func xOf(at time.Duration) int { return left + int((right-left)*at/duration) }

// draw returns the rows as SVG. The picture brings its own background, so it
// reads the same on a light page and a dark one.
func draw(rows []*row) string {
	var svg strings.Builder
	put := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	bottom := margin + len(rows)*rowHeight
	height := bottom + 2*margin

	put(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="12">`, width, height)
	put(`<title>The same calls through a debouncer, a throttler and a buffer</title>`)
	put(`<rect x="0.5" y="0.5" width="%d" height="%d" rx="8" fill="#f6f8fa" stroke="#d1d9e0"/>`, width-1, height-1)
	for at := time.Duration(0); at <= duration; at += gridStep {
		put(`<path d="M%d %dV%d" stroke="#dfe4e9"/>`, xOf(at), margin, bottom)
		put(`<text x="%d" y="%d" text-anchor="middle" fill="%s">%.1f s</text>`, xOf(at), bottom+margin, muted, at.Seconds())
	}
	for i, r := range rows {
		y, colour := margin+i*rowHeight+rowHeight*2/3, rowColours[i]
		put(`<text x="%d" y="%d" font-size="15" font-weight="bold" fill="%s">%s</text>`, margin, y-2, colour, r.name)
		put(`<text x="%d" y="%d" fill="%s">%s</text>`, margin, y+14, muted, r.setting)
		put(`<path d="M%d %dH%d" stroke="%s"/>`, left, y, right, colour)
		for _, m := range r.marks {
			put(`<circle cx="%d" cy="%d" r="5" fill="%s"/>`, xOf(m.at), y, colour)
			put(`<text x="%d" y="%d" text-anchor="middle" font-size="15" fill="%s">%s</text>`, xOf(m.at), y-13, ink, m.args)
		}
	}
	put(`</svg>`)
	return svg.String()
}
