package redisstore

import (
	_ "embed" // for the scripts

	"github.com/redis/go-redis/v9"
)

var (
	//go:embed common.lua
	commonSource string
	//go:embed append.lua
	appendSource string
	//go:embed migrate.lua
	migrateSource string
	//go:embed reserve.lua
	reserveSource string

	appendScript  = redis.NewScript(commonSource + appendSource)
	migrateScript = redis.NewScript(commonSource + migrateSource)
	reserveScript = redis.NewScript(commonSource + reserveSource)
)
