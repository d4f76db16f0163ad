package codec

import (
	"errors"
	"math"
	"math/big"
	"math/rand/v2"
	"reflect"
	"strconv"
	"testing"
)

// A generator makes random values, each with what it must come back as.
type generator struct {
	*rand.Rand
	lossy bool // it has made a value that must be refused
}

func (g *generator) value(depth int) (value, want any) {
	if depth == 0 {
		return g.leaf()
	}
	switch g.IntN(4) {
	case 0:
		values, wants := []any{}, []any{}
		for range g.IntN(5) {
			value, want = g.value(depth - 1)
			values, wants = append(values, value), append(wants, want)
		}
		return values, wants
	case 1:
		values, wants := object{}, object{}
		for i := range g.IntN(5) {
			key := g.text() + strconv.Itoa(i)
			values[key], wants[key] = g.value(depth - 1)
		}
		return values, wants
	case 2:
		value, want = g.value(depth - 1)
		return &box[any]{value}, object{"V": want}
	}
	return g.leaf()
}

func (g *generator) leaf() (value, want any) {
	// There are few of these, so that floats and integers share their digits.
	large := float64(1<<60 + g.Int64N(3)<<8)
	switch g.IntN(8) {
	case 0:
		return large, large
	case 1:
		n, _ := strconv.ParseInt(strconv.FormatFloat(large, 'f', -1, 64), 10, 64)
		return n, g.integer(big.NewInt(n))
	case 2:
		n := int64(g.Uint64()) >> g.IntN(20)
		return n, g.integer(big.NewInt(n))
	case 3:
		n := g.Uint64() >> g.IntN(20)
		return n, g.integer(new(big.Int).SetUint64(n))
	case 4:
		n := new(big.Int).Lsh(big.NewInt(g.Int64()>>g.IntN(30)), g.UintN(20))
		return n, g.integer(n)
	case 5:
		f := math.Ldexp(g.NormFloat64(), g.IntN(120)-40)
		return f, f
	case 6:
		text := g.text()
		return text, text
	}
	return nil, nil
}

func (g *generator) integer(n *big.Int) any {
	if f, accuracy := n.Float64(); accuracy == big.Exact {
		return f
	}
	g.lossy = g.lossy || !n.IsInt64()
	return n.Int64()
}

func (g *generator) text() string {
	if g.IntN(50) == 0 {
		g.lossy = true
		return "\xc3"
	}
	pieces := []string{"", "é", `"`, `\`, "\ufffd", `\ufffd`, "1152921504606847000"}
	return pieces[g.IntN(len(pieces))] + pieces[g.IntN(len(pieces))]
}

func FuzzAcceptedValuesComeBack(f *testing.F) {
	for seed := range uint64(20) {
		f.Add(seed)
	}
	encode, decode := JSON[any]()
	f.Fuzz(func(t *testing.T, seed uint64) {
		random := rand.New(rand.NewPCG(seed, 0))
		for range 200 {
			g := generator{Rand: random}
			value, want := g.value(4)
			record, err := encode(value)
			var refused *refusal
			if errors.As(err, &refused) && (g.lossy || refused.reason == ambiguous) {
				continue
			}
			if err != nil || g.lossy {
				t.Fatalf("%#v, lossy %t: got %v", value, g.lossy, err)
			}
			if got, err := decode(record); err != nil || !reflect.DeepEqual(got, want) {
				t.Fatalf("%s came back as %#v, %v; want %#v", record, got, err, want)
			}
		}
	})
}
