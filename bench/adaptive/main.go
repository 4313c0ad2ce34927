// Command adaptive runs sites with and without the adaptive limit, and prints how they fared:
// generated sites in simulated time or over real sockets, and real app servers.
package main

import (
	"fmt"
	"io"
	"os"

	"github.com/alecthomas/kong"

	"spillway/internal/testkit/sitesim"
)

// The targets. A calm site also loses no request that succeeds without the limit.
const (
	mostP99     = 1.1
	leastBusy   = 0.9
	mostLatency = 2.0
)

// untunedSeeds is where the simulated benchmarks begin.
type untunedSeeds struct {
	First uint64 `default:"9001" help:"The first seed. The limit was tuned or mended on those under 9000."`
}

func main() {
	var commands struct {
		Simulate simulateCommand `cmd:"" help:"Play generated sites in simulated time."`
		Starts   startsCommand   `cmd:"" help:"Start the gateway under slow traffic, in simulated time."`
		Floods   floodsCommand   `cmd:"" help:"Flood an API with calls that can pass for long polls, in simulated time."`
		Sockets  socketsCommand  `cmd:"" help:"Play a sample of them through a running gateway."`
		Real     realCommand     `cmd:"" help:"Load gunicorn, uvicorn and Next.js through a running gateway."`
	}
	ctx := kong.Parse(&commands, kong.Name("adaptive"), kong.BindTo(os.Stdout, (*io.Writer)(nil)))
	ctx.FatalIfErrorf(ctx.Run())
}

// harm compares a calm site's runs.
type harm struct {
	requests, lost int
	// p99 is that of pages with the limit, as a multiple of that without.
	p99 float64
}

func harmOf(limited, bare *sitesim.Run) harm {
	h := harm{requests: len(bare.Results), lost: max(limited.Lost(0)-bare.Lost(0), 0), p99: 1}
	if p99 := bare.P99(); p99 > 0 {
		h.p99 = limited.P99() / p99
	}
	return h
}

func (h harm) String() string {
	return fmt.Sprintf("%d of %d requests lost, p99 %.2fx", h.lost, h.requests, h.p99)
}
