package redis

import (
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzParseAddresses requires that whatever is accepted can be written in a clean
// form that means the same.
func FuzzParseAddresses(f *testing.F) {
	for _, seed := range []string{
		"", ",", "a", "a:1,b:2 c\n", "A,a:6379", "\ufeffa\u00a0b", "a:0", "a:65536", "::1", "[::1]:7000", "::ffff:10.0.0.1",
		"redis://[fe80::1%25eth0]", "rediss://user:p,w@host/3?skip_verify", "valkey://:p%40ss@Höst:01", "redis://user@host",
		"unix:///run/redis.sock?db=2", "unix://u:p@/a%20b", "unix://a", "redis://a?addr=b", "http://a", "redis://b?master_set=m&addr=a:1", "redis://a?tag=t", "a:1,2", strings.Repeat("a ", 33),
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		addresses, err := ParseAddresses([]string{text})
		if err != nil {
			require.Empty(t, addresses)
			return
		}
		require.NotEmpty(t, addresses)
		require.LessOrEqual(t, len(addresses), MaxNodes)
		names := map[string]bool{}
		for _, address := range addresses {
			require.False(t, names[address.Name], "%q comes twice", address.Name)
			names[address.Name] = true
			require.Positive(t, min(address.dialTimeout, address.callTimeout))

			clean := cleanForm(address)
			again, err := ParseAddresses([]string{clean})
			require.NoError(t, err, clean)
			require.Len(t, again, 1, clean)
			require.Equal(t, address.Name, again[0].Name)
			require.Equal(t, clean, cleanForm(again[0]))
		}
	})
}

func cleanForm(a Address) string {
	u := url.URL{Scheme: "redis", User: url.UserPassword(a.Username, a.Password), Host: a.target}
	if a.network == "unix" {
		u.Scheme, u.Host, u.Path = "unix", "", a.Name
	} else if a.TLS != nil {
		u.Scheme = "rediss"
	}
	query := url.Values{"addr": a.others}
	if a.masterSet != "" {
		query.Set("master_set", a.masterSet)
	} else if a.tag != "" {
		query.Set("tag", a.tag)
	}
	u.RawQuery = query.Encode()
	return strings.ReplaceAll(u.String(), ",", "%2C")
}

// FuzzPasswordsStaySecret puts a password where people put one, rightly or not.
func FuzzPasswordsStaySecret(f *testing.F) {
	for _, seed := range []string{"", "@", "/", ",", " ", "#", "?", "%", ":", "[", "\n", "1/0?client_name=", "@a,b"} {
		f.Add(seed, "")
		f.Add("12", seed)
		f.Add(seed, seed)
	}
	f.Fuzz(func(t *testing.T, before, after string) {
		const secret = "hunter2"
		password := before + secret + after

		encoded := strings.ReplaceAll(url.QueryEscape(password), "+", "%20")
		addresses, err := ParseAddresses([]string{"redis://user:" + encoded + "@host"})
		require.NoError(t, err)
		require.Len(t, addresses, 1)
		require.Equal(t, password, addresses[0].Password)
		require.Equal(t, "host:6379", addresses[0].Name)

		for _, form := range []string{
			"redis://:*@host", "rediss://user:*@host:1/2", "redis://*@host", "user:*@host", "http://:*@host",
			"redis://:*@host,redis://:*@host", "redis://:*@host:port", "unix://:*@/redis.sock",
			"redis://host?master_set=m&sentinel_password=*",
		} {
			// Unencoded, this can make a correct list that means something else.
			if strings.Contains(":"+password, "://") {
				continue
			}
			addresses, err := ParseAddresses([]string{strings.ReplaceAll(form, "*", password)})
			if err != nil {
				require.NotContains(t, err.Error(), secret, form)
			}
			for _, address := range addresses {
				require.NotContains(t, address.Name, secret, form)
			}
		}
	})
}
