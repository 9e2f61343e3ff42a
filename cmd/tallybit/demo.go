package main

import (
	"github.com/spf13/cobra"

	"github.com/tallybit/tallybit/cmd/tallybit/internal/demo"
)

func (s *session) demoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Tour all the packages on simulated data; it needs no server",
		Example: `  tallybit demo
  tallybit demo --html demo.html`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			for _, flag := range []string{"redis", "json", "csv", "from", "to", "zone", "name"} {
				if cmd.Flags().Changed(flag) {
					return usage("demo runs on simulated data in an embedded server, and takes no --%s", flag)
				}
			}
			s.started = true
			if err := s.connect(cmd.Context()); err != nil {
				return err
			}
			reports, err := demo.Run(cmd.Context(), s.client, s.stdout, styleOf(s.stdout))
			if err != nil {
				return err
			}
			return s.draw("Tallybit demo", "Simulated data", reports...)
		},
	}
}
