package store

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	bolt "go.etcd.io/bbolt"

	"github.com/sheaf/sheaf/internal/cause"
)

// Damage is what Open has found wrong with a file, and put behind it.
type Damage struct {
	Lost int // records, at least
	Err  error

	// Rebuilt means that Lost may be too low: the count itself can be gone, and
	// delivered records that come back are taken for those that are missing.
	Rebuilt bool
}

// Open opens the file at path or makes it, and passes all that is not done to
// found, in order. The file must have keys or not as keyed says, unless it is empty.
func Open(path string, keyed bool, found func(*Found)) (_ *File, damage Damage, err error) {
	f := &File{notes: notes{claims: map[int64]Set{}}, unsaved: unsaved{claims: map[int64]Set{}}}
	s, err := f.openAndSurvey(path)
	if err == nil && s.fault != nil {
		var kept string
		if kept, err = rebuild(f.path, s.file, keyed); err != nil {
			return nil, damage, cause.Chain(s.fault, fmt.Errorf("rebuilding it: %w", err))
		}
		damage.Rebuilt = true
		damage.Err = fmt.Errorf("%w; it was rebuilt from what is intact, which may lack items or repeat delivered ones, and the old file is %s", s.fault, kept)
		if s, err = f.openAndSurvey(path); err == nil && s.fault != nil {
			s.file.Close()
			err = s.fault
		}
	}
	if err == nil {
		f.db, err = attach(s.file)
	}
	if err != nil {
		return nil, damage, cause.Join(err, damage.Err)
	}
	if s.blank {
		err = f.create()
	} else if damage.Lost, err = f.load(s.books, keyed, found); damage.Lost > 0 {
		damage.Err = cause.Join(missing(uint64(damage.Lost)), damage.Err)
	}
	if err != nil {
		f.db.Close()
		return nil, damage, err
	}
	_ = f.db.raw.Chmod(0o600)    // It is refused if the file is another user's.
	os.Remove(draftPath(f.path)) // A kill may have left one.
	return f, damage, nil
}

// openAndSurvey returns a survey whose file is open and locked.
func (f *File) openAndSurvey(path string) (*survey, error) {
	raw, err := openLocked(path, os.O_RDWR|os.O_CREATE)
	if err != nil {
		return nil, err
	}
	var s *survey
	if f.path, err = resolve(path); err == nil {
		s, err = surveyFile(raw, false)
	}
	if err == nil && s.wasFormat1 && s.fault == nil { // Format 1 has no size to check its index by.
		var r *remains
		if r, err = gatherRemains(raw); err == nil {
			s.fault = r.fault
		}
	}
	if err == nil && s.blank {
		s.file, err = raw, raw.Truncate(0)
	}
	if err != nil {
		raw.Close()
	}
	return s, err
}

// resolve returns the name of the file itself, whatever the working directory later is.
func resolve(path string) (string, error) {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return "", err
	}
	return filepath.Abs(path)
}

func (f *File) create() error {
	f.id = rand.Text()
	f.ledger.ID = f.id
	err := f.write(func(tx *bolt.Tx) error { return putBooks(tx, books{ledger: f.ledger}) })
	return errors.Join(err, syncDir(filepath.Dir(f.path)))
}
