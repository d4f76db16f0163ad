module github.com/sheaf/sheaf/bench

go 1.26.0

require (
	github.com/bep/debounce v1.2.1
	github.com/destel/rill v0.9.0
	github.com/graph-gophers/dataloader/v7 v7.1.0
	github.com/jackc/pgx/v5 v5.13.0
	github.com/nats-io/nats.go v1.55.0
	github.com/projectdiscovery/utils v0.11.17
	github.com/redis/go-redis/v9 v9.24.0
	github.com/redis/rueidis v1.0.80
	github.com/riverqueue/river v0.51.2
	github.com/riverqueue/river/riverdriver/riverpgxv5 v0.51.2
	github.com/samber/lo v1.53.0
	github.com/sheaf/sheaf v0.0.0-00010101000000-000000000000
	github.com/vikstrous/dataloadgen v0.0.10
	github.com/zeromicro/go-zero v1.11.0
	go.etcd.io/bbolt v1.4.3
	golang.org/x/time v0.16.0
	google.golang.org/api v0.319.0
)

require (
	github.com/antithesishq/antithesis-sdk-go v0.9.0-default-no-op // indirect
	github.com/google/go-tpm v0.9.8 // indirect
	github.com/jackc/pgpassfile v1.0.0 // indirect
	github.com/jackc/pgservicefile v0.0.0-20240606120523-5a60cdf6a761 // indirect
	github.com/jackc/puddle/v2 v2.2.3 // indirect
	github.com/klauspost/compress v1.20.4 // indirect
	github.com/minio/highwayhash v1.0.4 // indirect
	github.com/nats-io/jwt/v2 v2.8.3 // indirect
	github.com/nats-io/nats-server/v2 v2.15.3 // indirect
	github.com/nats-io/nkeys v0.4.17 // indirect
	github.com/nats-io/nuid v1.0.1 // indirect
	github.com/riverqueue/river/riverdriver v0.51.2 // indirect
	github.com/riverqueue/river/rivershared v0.51.2 // indirect
	github.com/riverqueue/river/rivertype v0.51.2 // indirect
	github.com/tidwall/gjson v1.20.0 // indirect
	github.com/tidwall/match v1.2.0 // indirect
	github.com/tidwall/pretty v1.2.1 // indirect
	github.com/tidwall/sjson v1.2.5 // indirect
	go.uber.org/atomic v1.12.0 // indirect
	golang.org/x/crypto v0.61.0 // indirect
)

require (
	github.com/cespare/xxhash/v2 v2.3.0 // indirect
	github.com/fatih/color v1.19.0 // indirect
	github.com/mattn/go-colorable v0.1.15 // indirect
	github.com/mattn/go-isatty v0.0.24 // indirect
	github.com/sheaf/sheaf/integration v0.0.0-00010101000000-000000000000
	github.com/sheaf/sheaf/riverbatch v0.0.0-00010101000000-000000000000
	github.com/sheaf/sheaf/stream/natsstore v0.0.0-00010101000000-000000000000
	github.com/sheaf/sheaf/stream/redisstore v0.0.0-00010101000000-000000000000
	github.com/spaolacci/murmur3 v1.1.0 // indirect
	go.opentelemetry.io/otel v1.48.0 // indirect
	go.opentelemetry.io/otel/trace v1.48.0 // indirect
	go.uber.org/automaxprocs v1.6.0 // indirect
	golang.org/x/sync v0.25.0 // indirect
	golang.org/x/sys v0.51.0 // indirect
	golang.org/x/text v0.45.0 // indirect
)

replace (
	github.com/sheaf/sheaf => ../
	github.com/sheaf/sheaf/integration => ../integration
	github.com/sheaf/sheaf/riverbatch => ../riverbatch
	github.com/sheaf/sheaf/stream/natsstore => ../stream/natsstore
	github.com/sheaf/sheaf/stream/redisstore => ../stream/redisstore
)
