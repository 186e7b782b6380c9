package moab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/jobfile/moab"
)

func msubCommand() *cli.Command {
	caller := moab.Caller{Environment: os.Environ(), Now: time.Now(), IsDir: func(path string) bool {
		info, err := os.Stat(path)
		return err == nil && info.IsDir()
	}}
	// The flags are read twice: first to find the script, then over its directives.
	return &cli.Command{
		Use: "msub [OPTIONS] [SCRIPT]", Short: "Submit a script, from a file or standard input",
		Example: "  msub -l nodes=2:ppn=8,walltime=2:00:00 run.sh\n  echo sleep 100 | msub -l walltime=200",
		Options: moab.NewOptions(caller).Table(),
		Run: func(ctx context.Context, operands, args []string) error {
			path, name := "-", "STDIN"
			if len(operands) > 1 {
				return errors.New(`give one script: its arguments go in -F "ARGUMENTS"`)
			}
			if len(operands) == 1 && operands[0] != "-" {
				path, name = operands[0], filepath.Base(operands[0])
			}
			file, err := cli.ReadJobFile(path)
			if err != nil {
				return err
			}
			options := moab.NewOptions(caller)
			job, err := options.Job(file, name, args)
			if err != nil {
				return err
			}
			cli.Warn("msub", job)
			if err := cli.Fill(job); err != nil {
				return err
			}
			response, err := cli.Submit(ctx, "msub", job)
			switch {
			case err != nil || options.Silent:
			case options.XML:
				_, err = fmt.Printf("<Data><job JobID=\"%d\"/></Data>\n", response.GetJob())
			default:
				_, err = fmt.Println(response.GetJob())
			}
			return err
		},
	}
}
