package redlock_test

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/quorumlock/quorumlock/redlock"
)

// With an IAM-style login, the password is a signed token for one host that expires within
// minutes. Each new connection gets a fresh one. A real program has its provider's SDK sign it.
func ExampleConfig_credentials() {
	const user = "billing"
	client, err := redlock.New(redlock.Config{
		Nodes: []string{"rediss://locks-a.example", "rediss://locks-b.example", "rediss://locks-c.example"},
		Credentials: func(_ context.Context, node string) (username, password string, err error) {
			key, err := os.ReadFile("/run/secrets/signing-key")
			if err != nil {
				return "", "", err
			}
			claim := fmt.Sprintf("%s/?user=%s&expires=%d", node, user, time.Now().Add(15*time.Minute).Unix())
			signature := hmac.New(sha256.New, key)
			signature.Write([]byte(claim))
			return user, fmt.Sprintf("%s&signature=%x", claim, signature.Sum(nil)), nil
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
}
