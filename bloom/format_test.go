package bloom

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"math"
	"strings"
	"testing"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/store"
	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/redisx/redistest"
)

func TestExportFormat(t *testing.T) {
	c, _ := redistest.New(t)
	f := suite.Must(Open(t.Context(), c, "f", Config{Capacity: 10}))(t)
	file := suite.Must(hex.DecodeString(
		"5442424c4f4f4d31000000000000000a3f847ae147ae147b00000001000001ff0000004000000006" + "ae6ea01d" +
			"0000000000000000000000000000000000001000000000000000002000000000" +
			"0000000010000000000000000000000000000000000000000006000000000010" + "45908ef6"))(t)
	suite.OK(t, f.Import(t.Context(), bytes.NewReader(file)))
	suite.Equal(t, suite.Must(f.MayContainEach(t.Context(), []string{"a", "b"}))(t), []bool{true, false})
	var again bytes.Buffer
	suite.OK(t, f.Export(t.Context(), &again))
	suite.Equal(t, again.Bytes(), file)
}

func FuzzLayout(f *testing.F) {
	f.Add("1000", "0.01", "0s", "AAAAAAAA/20/511/64/6")
	f.Add("1000", "0.01", "0s", "AAAAAAAA/20/511/64/6/1000")
	f.Add("1000", "0.01", "1h0m0s", "AAAAAAAA/20/0/64/6")
	f.Add("0", "NaN", "-1s", "A/99999999999999999999/1/1/1")
	c, _ := redistest.New(f)
	space := suite.Must(store.NewSpace((*conn.Client)(c), "bloom", "f"))(f)
	f.Fuzz(func(t *testing.T, capacity, rate, window, current string) {
		st, err := parseState(space, fields{
			fieldID: "id", fieldCapacity: capacity, fieldRate: rate, fieldWindow: window, fieldTTL: "0s", fieldCurrent: current, fieldEpoch: "0",
		}, &state{})
		if err != nil {
			suite.Is(t, err, redisx.ErrLayout)
			return
		}
		suite.Equal(t, strings.Join(layerNames(st.layers.all), " "), current)
		if current != "" {
			shard, _ := st.layers.current.Locate(math.MaxUint64)
			suite.Equal(t, shard, len(st.layers.current.keys)-1)
		}
	})
}

// The fuzzer's header gets a right checksum, or it would never reach the code behind it.
func FuzzImport(f *testing.F) {
	c, _ := redistest.New(f)
	filter := suite.Must(Open(f.Context(), c, "f", Config{Capacity: 10}))(f)
	var seed bytes.Buffer
	suite.OK(f, filter.Export(f.Context(), &seed))
	f.Add(seed.Bytes()[:40], seed.Bytes()[44:])
	f.Add(seed.Bytes()[:40], seed.Bytes()[50:])
	f.Add(append(lastLayerMagic[:], make([]byte, 32)...), []byte{})
	f.Fuzz(func(t *testing.T, head, rest []byte) {
		var file bytes.Buffer
		suite.OK(t, writeSummed(&file, func(w io.Writer) error { return binary.Write(w, binary.BigEndian, head) }))
		file.Write(rest)
		if h, err := readHeader(bytes.NewReader(file.Bytes()), MaxBytes); err == nil && h.shape().Bytes() > 1<<20 {
			return
		}
		suite.OK(t, filter.Add(t.Context(), "x"))
		if err := filter.Import(t.Context(), &file); errors.Is(err, redisx.ErrInvalid) {
			suite.Equal(t, suite.Must(filter.MayContain(t.Context(), "x"))(t), true)
		} else {
			suite.OK(t, err)
		}
	})
}
