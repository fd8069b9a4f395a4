package chaostest

import (
	"flag"
	"runtime"
	"strconv"
)

// RunMoreAtOnce doubles how many parallel tests run at a time, which suits those that
// mostly wait for a TTL. Call it in TestMain. The flag -parallel overrides it.
func RunMoreAtOnce() {
	_ = flag.Set("test.parallel", strconv.Itoa(2*runtime.GOMAXPROCS(0))) // Outside a test there is no such flag.
}
