package spool

import (
	"iter"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/spool/internal/store"
)

// Salvage yields, in order, the intact records of a closed spool that were never
// confirmed, as Encode made them. Those that were set aside are among them. It
// reads a damaged file too, and changes nothing.
//
// Where records are lost it yields an error that matches ErrDamaged, and goes on.
// If the file's index is damaged it yields such an error first, and some that were
// delivered may be among the records that follow.
func Salvage(path string) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		for record, err := range store.Salvage(path) {
			if !yield(record.Data, err) {
				return
			}
		}
	}
}

// SalvageKeyed is like [Salvage], and also yields each record's key. A record whose
// key is no K comes with the zero key and an error.
func SalvageKeyed[K comparable](path string) iter.Seq2[sheaf.KeyedItem[K, []byte], error] {
	return func(yield func(sheaf.KeyedItem[K, []byte], error) bool) {
		keys := newKeyCodec[K]()
		for record, err := range store.Salvage(path) {
			item := sheaf.KeyedItem[K, []byte]{Item: record.Data}
			if err == nil {
				item.Key, err = keys.decode(record.Key)
			}
			if !yield(item, err) {
				return
			}
		}
	}
}
