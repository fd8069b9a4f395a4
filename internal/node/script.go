package node

import (
	"crypto/sha1"
	"embed"
	"encoding/hex"
	"errors"
	"strings"

	"github.com/redis/rueidis"
)

//go:embed lua/*.lua
var sources embed.FS

var (
	batchScript = newScript("node", "entry", "queue", "batch")
	adminScript = newScript("node", "entry", "admin")
)

type script struct{ source, sha string }

func newScript(files ...string) script {
	var source []byte
	for _, name := range files {
		text, err := sources.ReadFile("lua/" + name + ".lua")
		if err != nil {
			panic(err)
		}
		source = append(source, text...)
	}
	sum := sha1.Sum(source)
	return script{source: string(source), sha: hex.EncodeToString(sum[:])}
}

// eval runs s, and sends its source if the server has not cached it. The call is
// not over until then, so nothing that waits for it can overtake the fallback.
func (c *conn) eval(s script, args []string) (rueidis.RedisMessage, error) {
	reply, err := c.do(c.client.B().Evalsha().Sha1(s.sha).Numkeys(0).Arg(args...).Build())
	if refused, ok := errors.AsType[*RefusedError](err); ok && strings.HasPrefix(refused.Cause, "NOSCRIPT") {
		return c.do(c.client.B().Eval().Script(s.source).Numkeys(0).Arg(args...).Build())
	}
	return reply, err
}
