// Package integration_test checks the public API of package redlock against real
// Redis servers. REDIS_SERVER chooses the binary.
//
// Tests run in parallel, except those that measure the whole process or use so much
// CPU that they would starve the renewals of the others.
package integration_test

import (
	"flag"
	"log"
	"os"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	if nodes := os.Getenv(holderNodes); nodes != "" {
		if err := holderMain(nodes); err != nil {
			log.Fatal(err)
		}
		return
	}
	// The tests mostly wait for leases to end, so the number of cores is no guide.
	// The command line is parsed later, and overrides this.
	if err := flag.Set("test.parallel", "12"); err != nil {
		log.Fatal(err)
	}
	goleak.VerifyTestMain(m)
}
