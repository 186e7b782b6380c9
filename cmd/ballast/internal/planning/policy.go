package planning

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/cmd/ballast/internal/loadleveler"
	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
)

func policyCommand() *cobra.Command {
	return group("policy", "Check, apply and show the site's policy file", checkCommand(), applyCommand(), showCommand(), loadleveler.ImportCommand())
}

// verdict is the JSON form of what check and apply found.
type verdict struct {
	File     string    `json:"file"`
	Valid    bool      `json:"valid"`
	Applied  bool      `json:"applied"`
	Problems []problem `json:"problems"`
}

type problem struct {
	Line    int    `json:"line"`
	Key     string `json:"key"`
	Message string `json:"message"`
}

func checkCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "check FILE", Short: "Find the faults of a policy file (- for standard input); needs no cluster", Args: oneFile,
	}
	asJSON := jsonFlag(command)
	command.RunE = func(_ *cobra.Command, args []string) error {
		file, err := readPolicy(args[0], *asJSON)
		if err != nil {
			return err
		}
		return succeed(verdict{File: file.Name}, *asJSON, "%s is a valid policy.", file.Name)
	}
	return command
}

func applyCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "apply FILE", Short: "Replace the cluster's policy, whole or not at all (- for standard input)",
	}
	reset := command.Flags().Bool("default", false, "go back to the policy of a new cluster, in place of a file")
	asJSON := jsonFlag(command)
	command.Args = func(command *cobra.Command, args []string) error {
		if *reset && len(args) == 0 {
			return nil
		}
		if *reset {
			return errors.New("give a file or --default, not both")
		}
		return oneFile(command, args)
	}
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		file := jobfile.File{Name: "The default policy"}
		if !*reset {
			if file, err = readPolicy(args[0], *asJSON); err != nil {
				return err
			}
		}
		apply := &pb.AdminRequest_ApplyPolicy{ApplyPolicy: &pb.PolicyApplied{Toml: file.Text}}
		if err := admin(command.Context(), client.Default(), &pb.AdminRequest{Action: apply}); err != nil {
			return err
		}
		return succeed(verdict{File: strings.Join(args, ""), Applied: true}, *asJSON, "%s is now in force.", file.Name)
	}
	return command
}

func showCommand() *cobra.Command {
	command := &cobra.Command{Use: "show", Short: "Print the policy file in force", Args: cobra.NoArgs}
	asJSON := jsonFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		cluster, err := client.Call(command.Context(), client.Default(), api.Cluster, &pb.ClusterRequest{})
		if err != nil {
			return err
		}
		text := cluster.GetPolicy()
		if *asJSON {
			return cli.JSON(struct {
				Default bool   `json:"default"`
				TOML    string `json:"toml"`
			}{text == "", text})
		}
		if text == "" {
			cli.Notef("ballast", "no policy file has been applied, so the defaults hold")
		}
		_, err = os.Stdout.WriteString(text) // TOML allows no control character but tabs and line ends
		return err
	}
	return command
}

func oneFile(command *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("give one policy file: %s", command.UseLine())
	}
	return nil
}

// readPolicy returns a valid policy file. Its faults are reported as a compiler's are, or as JSON.
func readPolicy(path string, asJSON bool) (jobfile.File, error) {
	source, file := os.Stdin, jobfile.File{Name: cli.StandardInput}
	var err error
	if path != "-" {
		if source, err = os.Open(path); err != nil {
			return file, fmt.Errorf("cannot read %s: %w", path, cli.Cause(err))
		}
		defer source.Close()
		file.Name = path
	}
	if file.Text, err = policy.Read(source); err != nil {
		return file, fmt.Errorf("cannot read %s: %w", file.Name, cli.Cause(err))
	}
	_, err = policy.Parse(file.Text)
	problems, _ := errors.AsType[policy.Problems](err)
	if strings.TrimSpace(file.Text) == "" { // more likely a failed command's output than a wish to drop every rule
		problems = policy.Problems{{Message: "it is empty: to drop every rule, run `ballast policy apply --default`"}}
	}
	result := verdict{File: file.Name}
	var faults []error
	for _, p := range problems {
		result.Problems = append(result.Problems, problem(p))
		faults = append(faults, file.Errorf(p.Line, "%v", policy.Problem{Key: p.Key, Message: p.Message}))
	}
	if asJSON && faults != nil {
		return file, cmp.Or[error](cli.JSON(result), cli.Exit(1))
	}
	return file, errors.Join(faults...)
}

func succeed(result verdict, asJSON bool, format, name string) error {
	if asJSON {
		result.Valid, result.Problems = true, []problem{}
		return cli.JSON(result)
	}
	_, err := fmt.Printf(format+"\n", cli.Text(name))
	return err
}
