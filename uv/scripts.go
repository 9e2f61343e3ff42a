package uv

import (
	_ "embed"

	"github.com/tallybit/tallybit/redisx"
)

var (
	//go:embed shared.lua
	sharedSource string
	//go:embed miniredis.lua
	miniredisSource string
	//go:embed hit.lua
	hitSource string
	//go:embed load_views.lua
	loadViewsSource string
	//go:embed load_create.lua
	loadCreateSource string
	//go:embed load_swap.lua
	loadSwapSource string
	//go:embed load_add.lua
	loadAddSource string

	hitScript        = bothKinds(redisx.Once, hitSource)
	loadViewsScript  = redisx.NewScript(redisx.Idempotent, sharedSource, loadViewsSource)
	loadCreateScript = redisx.NewScript(redisx.Idempotent, sharedSource, loadCreateSource)
	loadSwapScript   = redisx.NewScript(redisx.Idempotent, sharedSource, loadSwapSource)
	loadAddScript    = bothKinds(redisx.Idempotent, loadAddSource)
)

// bothKinds returns a script that adds to sketches, for each value of Counter.native.
func bothKinds(mode redisx.Mode, body string) map[bool]*redisx.Script {
	return map[bool]*redisx.Script{
		true:  redisx.NewScript(mode, sharedSource, body),
		false: redisx.NewScript(mode, sharedSource, miniredisSource, body),
	}
}
