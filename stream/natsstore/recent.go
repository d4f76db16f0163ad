package natsstore

import "sync"

// recent is a map that keeps its latest entries, by dropping the older of two generations.
type recent[K comparable, V any] struct {
	mu           sync.Mutex
	newer, older map[K]V
}

const generation = 16 << 10

func (r *recent[K, V]) get(key K) (V, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	value, ok := r.newer[key]
	if !ok {
		value, ok = r.older[key]
	}
	return value, ok
}

func (r *recent[K, V]) put(key K, value V) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.newer == nil || len(r.newer) == generation {
		r.newer, r.older = map[K]V{}, r.newer
	}
	r.newer[key] = value
}
