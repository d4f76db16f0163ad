package codec

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"
)

// The cases run in parallel, so that the race detector sees the shared cache.
func run(t *testing.T, cases map[string]func(*testing.T)) {
	for name, test := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

func refused[T any](item T, path string, why reason) func(*testing.T) {
	return func(t *testing.T) {
		encode, _ := JSON[T]()
		record, err := encode(item)
		if err == nil {
			t.Fatalf("accepted as %.200s", record)
		}
		want := "cannot store " + path + " as JSON: " + string(why) +
			"; set Encode and Decode, or tag the field `json:\"-\"`"
		if err.Error() != want {
			t.Errorf("got  %v\nwant %s", err, want)
		}
	}
}

func refusedInAny(value any, subpath string, why reason) func(*testing.T) {
	return refused(Event{object{"id": value}}, `Event.Meta["id"]`+subpath, why)
}

func becomes[T any](item, want T) func(*testing.T) {
	return func(t *testing.T) {
		encode, decode := JSON[T]()
		record, err := encode(item)
		if err != nil {
			t.Fatal(err)
		}
		got, err := decode(record)
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%.200s came back as %#v, %v; want %#v", record, got, err, want)
		}
	}
}

func kept[T any](item T) func(*testing.T) { return becomes(item, item) }

func becomesInAny(value, want any) func(*testing.T) {
	return becomes(Event{object{"id": value}}, Event{object{"id": want}})
}

func TestRefused(t *testing.T) {
	const bad = secret + "\xff"
	huge := new(big.Int).Add(new(big.Int).Lsh(big.NewInt(1), 70), big.NewInt(1))
	ring := &node{}
	ring.Next = ring
	loop := object{}
	loop["a"] = loop
	var self any
	self = &self
	type timePointer *time.Time

	run(t, map[string]func(*testing.T){
		"unexported":         refused(private{token: secret}, "private.token", unexported),
		"unexported, nested": refused([]*private{nil, {token: secret}}, "item[1].token", unexported),
		"conflict":           refused(conflict{Right: Right{1}}, "conflict.Right.ID", hidden),
		"beaten by a tag":    refused(tagWins{Left: Left{1}}, "tagWins.Left.ID", hidden),
		"shadowed":           refused(&shadow{Left: Left{1}}, "shadow.Left.ID", hidden),
		"embeds itself":      refused(Chain{Chain: &Chain{N: 1}}, "Chain.Chain", hidden),

		"bad string":           refused(node{Text: bad}, "node.Text", notUTF8),
		"bad key":              refused(map[string]int{"a\xff": 1}, `item["a\xff"]`, notUTF8),
		"bad under an int":     refused(map[int]string{7: bad}, "item[7]", notUTF8),
		"bad in any":           refusedInAny([]string{"\ufffd", bad}, "[1]", notUTF8),
		"bad from a method":    refused(pair{bad}, "pair", notUTF8),
		"bad method in any":    refusedInAny(pair{bad}, "", notUTF8),
		"bad raw in any":       refusedInAny(json.RawMessage(`"`+bad+`"`), "", notUTF8),
		"bad key of a method":  refused(map[pair]int{{bad}: 1}, "item", notUTF8),
		"error":                refused([]error{statusError{1}}, "item[0]", methodInterface),
		"Stringer":             refused[fmt.Stringer](time.Second, "Stringer", methodInterface),
		"error in any":         refusedInAny(errors.New(secret), ".s", unexported),
		"bare error in any":    refusedInAny(context.DeadlineExceeded, "", emptyError),
		"unexported in any":    refusedInAny(private{token: secret}, ".token", unexported),
		"method out of reach":  refused(map[int]big.Int{1: *huge}, "item[1].abs", unexported),
		"only marshals":        refused([]level{0}, "item[0]", unreadable),
		"key only marshals":    refused(map[level]int{1: 1}, "item", unreadable),
		"keys collide":         refusedInAny(map[level]int{1: 1, 11: 2}, "", keysCollide),
		"key changes":          refused(map[lowered]int{"A": 1}, "item", altered),
		"comes back zero":      refused(forgetful{1}, "forgetful", altered),
		"part comes back zero": refused(renamed{"a", secret}, "renamed", altered),
		"redacted":             refused(redacted(secret), "redacted", altered),
		"time cut short":       refused(daily{noon}, "daily", altered),
		"only unmarshals":      refused(lowered("A"), "lowered", altered),
		"method rounds":        refused(lenient{int64(1<<53 + 1)}, "lenient", altered),
		"method hides error":   refused(extended{Meta: object{"a": errFailing}}, "extended", altered),
		"method hides float":   refused(extended{Meta: object{"a": float64(1 << 60)}}, "extended", altered),

		"embeds a time":         refused(Stamped{noon, secret}, "Stamped.Note", displaced),
		"embeds a time deeper":  refused(nestedStamp{Stamped{noon, secret}}, "nestedStamp.Stamped.Note", displaced),
		"embeds a time in any":  refusedInAny(Stamped{noon, secret}, ".Note", displaced),
		"key embeds a time":     refused(map[Stamped]int{{noon, secret}: 1}, "item["+noon.String()+"].Note", displaced),
		"embeds a marshaler":    refused(viaPair{pair{"a"}, secret}, "viaPair.Note", displaced),
		"embeds a time pointer": refused(pointerStamp{&noon}, "pointerStamp", unreadable),
		"unnamed with methods":  refused([]struct{ time.Time }{{noon}}, "item", unreadable),
		"named pointer":         refused([]timePointer{&noon}, "item", unreadable),
		"quoted with methods":   refused(quotedNumber{1}, "quotedNumber", unreadable),
		"embedded pointer":      refused(viaPointer{&base{1}}, "viaPointer.base", embeddedPointer),
		"tagged nil pointer":    refused(viaTag{}, "viaTag.base", embeddedPointer),

		"huge uint64":   refusedInAny(uint64(math.MaxUint64), "", inexact),
		"huge big.Int":  refusedInAny(huge, "", inexact),
		"huge Number":   refusedInAny(json.Number("1e400"), "", inexact),
		"tiny Number":   refusedInAny(json.Number("1e-400"), "", inexact),
		"long fraction": refusedInAny(json.Number("0.12345678901234567890123"), "", inexact),
		"huge in raw":   refusedInAny(json.RawMessage(`{"a\"":[1,-9223372036854775809]}`), "", inexact),
		"ambiguous":     refused([]any{float64(1 << 60), int64(1152921504606847000)}, "item[0]", ambiguous),
		"like a field":  refused(mixed{N: 1152921504606847000, Any: float64(1 << 60)}, "mixed.Any", ambiguous),

		"NaN":           refused([]float64{math.NaN()}, "item[0]", notFinite),
		"function":      refusedInAny(func() {}, "", unwritable+" (json: unsupported type: func())"),
		"bad Number":    refused(mixed{Number: secret}, "mixed.Number", unwritable),
		"far future":    refused([]time.Time{noon.AddDate(9000, 0, 0)}, "item[0]", unwritable+" (Time.MarshalJSON: year outside of range [0,9999])"),
		"bool keys":     refused(map[bool]int{}, "item", unwritable+" (json: unsupported type: map[bool]int)"),
		"method fails":  refusedInAny(failing{}, "", unwritable),
		"pointer cycle": refused(ring, "node"+strings.Repeat(".Next", 20)+"...", cyclic),
		"map cycle":     refused(loop, "item"+strings.Repeat(`["a"]`, 20)+"...", cyclic),
		"any cycle":     refused(self, "item...", cyclic),
		"too deep":      refused(list(maxNesting+1), "node", cyclic),
	})
}

func TestAccepted(t *testing.T) {
	const stamp = int64(1700000000123000000)
	noonText := noon.Format(time.RFC3339Nano)
	huge := new(big.Int).Lsh(big.NewInt(12345), 100)
	address := netip.MustParseAddr("192.0.2.1")
	var boxed any = stamp

	run(t, map[string]func(*testing.T){
		"zero unexported":   becomes(private{Name: "a", Skip: make(chan int), cache: 1}, private{Name: "a"}),
		"zero conflict":     kept(conflict{}),
		"tag wins":          kept(tagWins{Tagged: Tagged{1}}),
		"zero shadowed":     kept(shadow{ID: 1}),
		"real U+FFFD":       kept(map[string]string{"\ufffd": "\ufffd", "a": `\ufffd`}),
		"U+FFFD by method":  becomesInAny(pair{"\ufffd" + `\ufffd`}, "\ufffd"+`\ufffd`),
		"nil error":         kept(box[error]{}),
		"nil and empty":     kept([][]int{nil, {}}),
		"bytes":             kept([]byte{0xff, 0}),
		"time":              kept(map[time.Time]*time.Time{noon: &noon}),
		"recursive":         kept(list(maxNesting)),
		"addresses":         kept(map[netip.Addr]netip.Addr{address: address, {}: {}}),
		"big.Int":           kept(box[big.Int]{*huge}),
		"computed zero":     becomes(new(big.Int).Sub(huge, huge), new(big.Int)),
		"both methods":      kept([]pair{{"a"}, {}}),
		"only a time":       kept(nestedStamp{Stamped{Time: noon}}),
		"own methods":       kept(ownStamp{noon, "a"}),
		"harmless marshal":  kept(extended{noon, []string{"a"}, object{"a": stamp}}),
		"harmless decode":   becomes(lenient{1}, lenient{1.0}),
		"omitted":           kept(optional{}),
		"embedded value":    kept(viaValue{base{stamp}}),
		"nil embedded":      kept(viaPointer{}),
		"typed numbers":     kept(mixed{stamp, "1e400", json.RawMessage(huge.String()), stamp}),
		"nested containers": kept(map[int][1]box[*any]{1: {{&boxed}}, 2: {}}),

		"time in any":     becomesInAny(noon, noonText),
		"bytes in any":    becomesInAny([]byte{0xff}, "/w=="),
		"struct in any":   becomesInAny(&private{Name: "a"}, object{"Name": "a"}),
		"error with data": becomesInAny(box[error]{statusError{1}}, object{"V": object{"Code": 1.0}}),
		"embedded in any": becomesInAny(viaPointer{&base{1}}, object{"N": 1.0}),
		"method in any":   becomesInAny(level(1), "L1"),
		"own methods too": becomesInAny(ownStamp{noon, "a"}, []any{noonText, "a"}),
		"raw in any":      becomesInAny(json.RawMessage(`[1.50,0.10000000000000001,"\ufffd"]`), []any{1.5, 0.1, "\ufffd"}),
		"quoted in any": becomesInAny(quoted{math.MaxUint64, 1 << 60},
			object{"N": "18446744073709551615", "F": "1152921504606847000"}),

		"small integer":    becomesInAny(7, 7.0),
		"2^53":             becomesInAny(int64(1<<53), float64(1<<53)),
		"2^53+1":           becomesInAny(uint64(1<<53+1), int64(1<<53+1)),
		"largest int64":    becomesInAny(int64(math.MaxInt64), int64(math.MaxInt64)),
		"smallest int64":   becomesInAny(int64(math.MinInt64), float64(math.MinInt64)),
		"exact uint64":     becomesInAny(uint64(1<<63), float64(1<<63)),
		"big.Int in any":   becomesInAny(big.NewInt(stamp), stamp),
		"like a float":     kept[any](int64(1152921504606847000)),
		"like an integer":  kept[any](float64(1 << 60)),
		"large float32":    becomesInAny(float32(1<<60), 1.1529215e18),
		"floats and text":  kept([]any{float64(1 << 60), float64(1 << 60), -float64(1 << 60), `"1152921504606847000`}),
		"beside a big one": kept([]any{stamp, 1.0, 1e300, nil, object{"a": nil, "b": 0.5}}),
	})
}

func TestRefusalWrapsTheMethodsError(t *testing.T) {
	encode, _ := JSON[failing]()
	if _, err := encode(failing{}); !errors.Is(err, errFailing) {
		t.Errorf("got %v", err)
	}
}

func TestRecordsArePlainJSON(t *testing.T) {
	item := mixed{1, "2.50", json.RawMessage(`{"a":1}`), object{"n": int64(1<<53 + 1), "f": 0.5}}
	old, err := json.Marshal(&item)
	if err != nil {
		t.Fatal(err)
	}
	encode, decode := JSON[mixed]()
	if record, err := encode(item); err != nil || string(record) != string(old) {
		t.Errorf("encoded as %s, %v; want %s", record, err, old)
	}
	if got, err := decode(old); err != nil || !reflect.DeepEqual(got, item) {
		t.Errorf("decoded as %v, %v", got, err)
	}
}

func TestDecodeRejectsWhatUnmarshalDoes(t *testing.T) {
	_, decode := JSON[[]any]()
	for _, record := range []string{`[9007199254740993`, `[9007199254740993]]`, `[1e400,9007199254740993]`} {
		if got, err := decode([]byte(record)); err == nil {
			t.Errorf("%s decoded as %v", record, got)
		}
	}
}
