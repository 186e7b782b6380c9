package native

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/pb"
)

type finding struct {
	Subject string `json:"subject"`
	Status  string `json:"status"`
	Text    string `json:"text"`
	Remedy  string `json:"remedy"`
}

func doctorCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "doctor", Short: "Check the bus, services, database, clocks and nodes, and say what to do", Args: cobra.NoArgs,
		Long:    "Check the bus, services, database, clocks and nodes, and say what to do.\nFor admins. The exit status is 1 if there is a fault.",
		Example: "  ballast doctor",
	}
	asJSON := command.Flags().Bool("json", false, "print JSON")
	command.RunE = func(command *cobra.Command, _ []string) error {
		response, err := client.Call(command.Context(), client.Default(), api.Doctor, &pb.DoctorRequest{})
		if err != nil && pb.AsError(err).GetCode() == pb.Unavailable {
			response.Findings = []*pb.Finding{{
				Subject: "services", Severity: pb.Severity_SEVERITY_FAULT, Text: err.Error(),
				Remedy: "The gateway, the bus and submit must be up to check the rest: start them, or read their logs.",
			}}
		} else if err != nil {
			return err
		}
		var findings []finding
		for _, f := range response.GetFindings() {
			status := map[pb.Severity]string{pb.Severity_SEVERITY_UNSPECIFIED: "ok", pb.Severity_SEVERITY_WARNING: "warning", pb.Severity_SEVERITY_FAULT: "fault"}
			findings = append(findings, finding{f.GetSubject(), status[f.GetSeverity()], f.GetText(), f.GetRemedy()})
		}
		if err = printFindings(findings, *asJSON); err == nil && slices.ContainsFunc(findings, func(f finding) bool { return f.Status == "fault" }) {
			return cli.Exit(1)
		}
		return err
	}
	return command
}

func printFindings(findings []finding, asJSON bool) error {
	if asJSON {
		return cli.JSON(findings)
	}
	out := cli.Stdout()
	for _, f := range findings {
		fmt.Fprintf(out, "%-8s %-9s %s\n", f.Status, f.Subject, cli.Text(f.Text))
		if f.Remedy != "" {
			fmt.Fprintf(out, "%18s %s\n", "->", cli.Text(f.Remedy))
		}
	}
	return out.Flush()
}
