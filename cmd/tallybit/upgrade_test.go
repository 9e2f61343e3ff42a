package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/tallybit/tallybit/cmd/tallybit/internal/report"
	"github.com/tallybit/tallybit/internal/suite"
)

func TestOnlyUpgradeChangesFormat1(t *testing.T) {
	t.Parallel()
	e, at := server(t)
	e.NeedsReal(t, "the fixtures are dumps")
	for _, name := range []string{"bloom", "nearby", "queue", "rank", "sets", "signin", "uv"} {
		var dumps map[string][]byte
		suite.OK(t, json.Unmarshal(suite.Must(os.ReadFile(filepath.Join(suite.Root(), "internal/suite/testdata/v1", name+".json")))(t), &dumps))
		for key, dump := range dumps {
			suite.OK(t, e.Admin.Restore(t.Context(), e.Prefix+key, 0, string(dump)).Err())
		}
	}
	snapshot := func() map[string]string {
		values := map[string]string{}
		for _, key := range e.Keys(t) {
			values[key] = suite.Must(e.Admin.Dump(t.Context(), key).Result())(t)
		}
		return values
	}
	stored := snapshot()

	structures := decode[[]report.Structure](t, tallybit(t, "", "inspect --json"+at))
	before := map[[2]string]result{}
	for _, st := range structures {
		line := map[string]string{"signin": "active --by month", "uv": "uv --by month", "nearby": "nearby --at=40,116", "bloom": "bloom --check -"}[st.Kind]
		if st.Kind == "signin" {
			line += " --event " + st.Events[0]
		}
		if line != "" {
			before[[2]string{line, st.Name}] = tallybit(t, "a\n", line+at, "--json", "--name", st.Name)
		}
	}
	suite.Equal(t, len(before) >= 4, true)
	suite.Equal(t, snapshot(), stored)

	suite.Equal(t, len(decode[[]report.Upgraded](t, tallybit(t, "", "upgrade --json"+at))), len(structures))
	tallybit(t, "", "upgrade --json"+at).prints(t, "[]")
	for args, old := range before {
		upgraded := tallybit(t, "a\n", args[0]+at, "--json", "--name", args[1]).says(t, done)
		if old.status == done {
			upgraded.prints(t, old.out)
		} else {
			old.says(t, failed, "format 1", "'tallybit upgrade'")
		}
	}
}
