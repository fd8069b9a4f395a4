package integration_test

import (
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSafetyPageNamesRealTestsForEveryRule(t *testing.T) {
	t.Parallel()
	const testName = `(?:Test|Fuzz)[A-Z]\w*`
	repository, declaration := os.DirFS(".."), regexp.MustCompile(`(?m)^func (`+testName+`)\(`)
	declared := map[string]bool{}
	require.NoError(t, fs.WalkDir(repository, ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := fs.ReadFile(repository, path)
		for _, match := range declaration.FindAllSubmatch(source, -1) {
			declared[string(match[1])] = true
		}
		return err
	}))

	page, err := fs.ReadFile(repository, "docs/safety.md")
	require.NoError(t, err)
	for _, test := range regexp.MustCompile(testName).FindAllString(string(page), -1) {
		require.True(t, declared[test], "there is no %s", test)
	}
	for rule := 1; rule <= 16; rule++ {
		row := regexp.MustCompile(fmt.Sprintf(`(?m)^\| P%d \|.*%s`, rule, testName))
		require.True(t, row.Match(page), "no test is named for P%d", rule)
	}
}
