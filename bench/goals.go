package main

// A goal is a speed-up that one contender should have over another. With no
// factor, the two are only compared.
type goal struct {
	ours, rival string
	factor      float64
}

// goalColumns are the columns of a suite whose rows use goalReport.
var goalColumns = []string{"Ours", "Time", "Rival", "Its time", "Speed-up", "Target", "Result"}

func goalReport(goals ...goal) func(results) [][]string {
	return func(rs results) (lines [][]string) {
		ns := map[string]float64{}
		for _, r := range rs {
			ns[r.name] = r.figures[nsPerItem]
		}
		for _, g := range goals {
			s := standing{ours: ns[g.ours], library: ns[g.rival]}
			var targets []target
			if g.factor > 0 {
				targets = append(targets, fasterThanLibraries(g.factor))
			}
			wanted, outcome := judge(s, targets)
			lines = append(lines, []string{
				g.ours, number(s.ours), g.rival, number(s.library), times(s.library / s.ours), wanted, outcome,
			})
		}
		return lines
	}
}

// fewer shortens the run of a contender that waits for every item.
func fewer(run runner) runner {
	return func(n int) (figures, error) { return run(min(n, 2000)) }
}
