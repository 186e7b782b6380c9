package loadleveler

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/policy/llimport"
)

// ImportCommand is `ballast policy import`.
func ImportCommand() *cobra.Command {
	var local map[string]string
	var asJSON bool
	command := &cobra.Command{
		Use: "import LOADL_ADMIN [LOADL_CONFIG]", Short: "Turn LoadLeveler's site files into a policy file",
		Long: "Prints a policy made from LoadL_admin and LoadL_config, and lists on standard error what it could not carry\n" +
			"over. It needs no cluster and changes nothing.",
		Example: "  ballast policy import LoadL_admin LoadL_config > policy.toml\n" +
			"  ballast policy import LoadL_admin LoadL_config --local n01=n01/LoadL_config.local",
		Args: cobra.RangeArgs(1, 2),
		RunE: func(_ *cobra.Command, paths []string) error {
			files, err := readSiteFiles(paths, local)
			if err != nil {
				return err
			}
			result, err := llimport.Import(files)
			if err != nil {
				return err
			}
			if asJSON {
				return cli.JSON(result)
			}
			for _, omission := range result.Omissions {
				cli.Notef("ballast", "not carried over: %v", omission)
			}
			_, err = fmt.Print(result.Policy)
			return err
		},
	}
	command.Flags().StringToStringVar(&local, "local", nil, "a machine's own configuration, as `HOST=FILE`; may be repeated")
	command.Flags().BoolVar(&asJSON, "json", false, "print the policy and the omissions as JSON")
	return command
}

func readSiteFiles(paths []string, local map[string]string) (llimport.Files, error) {
	var failures []error
	read := func(path string) jobfile.File {
		file, err := cli.ReadJobFile(path)
		failures = append(failures, err)
		return file
	}
	files := llimport.Files{Admin: read(paths[0]), Local: map[string]jobfile.File{}}
	if len(paths) > 1 {
		files.Config = read(paths[1])
	}
	if strings.HasPrefix(filepath.Base(paths[0]), "LoadL_config") {
		files.Admin, files.Config = files.Config, files.Admin
	}
	for host, path := range local {
		files.Local[host] = read(path)
	}
	return files, errors.Join(failures...)
}
