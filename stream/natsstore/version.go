package natsstore

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/sheaf/sheaf/backoff"
)

// An older server accepts an expiry schedule but ignores its rollup, so expiry
// would remove a stream's marks and leave its log.
//
// The version that the connection reports says nothing of this, since it may be
// that of a leaf node. Only JetStream's own answers count.
const (
	neededVersion = "2.14"
	neededLevel   = 4 // of JetStream's API, which that version introduced
)

const (
	// The server that describes a JetStream stream adds these to its metadata.
	versionKey = "_nats.ver"
	levelKey   = "_nats.level"

	// A server below the level in this header refuses the request.
	neededLevelHeader = "Nats-Required-Api-Level"
)

// checkVersion refuses the server that gave a JetStream stream's metadata, if it is too old.
func checkVersion(metadata map[string]string) error {
	if level, err := strconv.Atoi(metadata[levelKey]); err == nil && level >= neededLevel {
		return nil
	}
	return tooOld(cmp.Or(metadata[versionKey], "2.10 or earlier")) // which add neither key
}

func tooOld(version string) error {
	return backoff.Permanent(fmt.Errorf("natsstore: JetStream runs on nats-server %s, and %s or later is needed", version, neededVersion))
}
