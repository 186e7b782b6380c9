package accounts

import (
	"fmt"

	"github.com/spf13/pflag"

	"github.com/ballast-sched/ballast/pkg/accountfile"
	"github.com/ballast-sched/ballast/pkg/accounts"
)

// dates are the flags that bound a report.
type dates struct{ from, to string }

func (d *dates) addTo(flags *pflag.FlagSet) {
	flags.StringVar(&d.from, "from", "", "the first `date`: a day, month or year in the site's time zone, like 2027-04")
	flags.StringVar(&d.to, "to", "", "the last `date`, which is included")
}

func (d *dates) days() (first, last accounts.Day, err error) {
	if first, _, err = accountfile.ParseDays(d.from); err != nil {
		return 0, 0, fmt.Errorf("--from: %w", err)
	}
	if _, last, err = accountfile.ParseDays(d.to); err != nil {
		return 0, 0, fmt.Errorf("--to: %w", err)
	}
	if last != 0 && last < first {
		return 0, 0, fmt.Errorf("--to %s is before --from %s", d.to, d.from)
	}
	return first, last, nil
}
