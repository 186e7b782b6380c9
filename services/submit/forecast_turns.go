package submit

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/fairshare"
	"github.com/ballast-sched/ballast/pkg/forecast"
	"github.com/ballast-sched/ballast/pkg/joblog"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

const (
	// forecastBudget is how long one forecast, or one search for advice, may go on.
	forecastBudget = time.Second
	// turnPatience is how long a question waits for its turn before it goes without.
	turnPatience = 4 * time.Second
	// A forecast that cost more than cheapForecast serves for keepFactor times its cost, whatever else has changed.
	cheapForecast = 250 * time.Millisecond
	keepFactor    = 10
	// maxCopiedSteps bounds the memory of a forecast, which holds a copy of the queue for each domain.
	maxCopiedSteps = 2_000_000
)

// forecaster does one piece of work at a time and then rests as long, so that
// any number of askers take half a processor at most. They share the last forecast.
type forecaster struct {
	*service
	standings atomic.Pointer[fairshare.Standings]
	turn      chan struct{}
	last      atomic.Pointer[outlook]
}

// outlook is a forecast, and the advice that has been found in its scene.
type outlook struct {
	scene    *forecast.Scene
	forecast *forecast.Forecast
	position joblog.Position
	costly   bool

	mutex  sync.Mutex
	advice map[state.StepID][]*pb.Advice
}

// newBudget starts when it is first asked, so that a long queue's copying does not use it all up.
func newBudget() forecast.Budget {
	began := sync.OnceValue(time.Now)
	return func() bool { return time.Since(began()) > forecastBudget }
}

func (f *forecaster) inTurn(ctx context.Context, work func() error) (err error) {
	select {
	case f.turn <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(turnPatience):
		return pb.OverLimit.Errorf("too many estimates are being asked for at once: try again")
	}
	began := time.Now()
	defer func() {
		// The work touches only copies, so a broken invariant in it need not stop the cluster.
		if fault := recover(); fault != nil {
			slog.Error("a forecast failed", "fault", fault, "stack", string(debug.Stack()))
			err = errors.New("the forecast failed through a fault in Ballast: the server's log has the details")
		}
		time.AfterFunc(time.Since(began), func() { <-f.turn })
	}()
	return work()
}

// capture takes the scene, to which `extra` steps are going to be added.
func (f *forecaster) capture(ctx context.Context, extra int) (scene *forecast.Scene, position joblog.Position, err error) {
	if position, err = f.replica.CatchUp(ctx); err != nil {
		return nil, 0, err
	}
	bookings := f.bookings(ctx, position)
	f.replica.View(func(cluster *state.State) {
		if steps, copies := cluster.LiveSteps+cluster.EndedSteps+extra, len(cluster.Domains); steps*copies > maxCopiedSteps {
			err = pb.OverLimit.Errorf("%d steps in %d domains are too many to forecast: ask again when the queue is shorter", steps, copies)
		} else {
			scene = forecast.Capture(cluster, state.At(time.Now()))
		}
	})
	if err != nil {
		return nil, 0, err
	}
	f.beatsMutex.Lock()
	defer f.beatsMutex.Unlock()
	scene.Standings, scene.Beats, scene.Bookings = f.standings.Load(), maps.Clone(f.beats), bookings
	return scene, position, nil
}

// bookings asks the schedulers for their reservations. A forecast makes its own for a domain that does not answer.
func (f *forecaster) bookings(ctx context.Context, position joblog.Position) map[string][]*pb.Booking {
	var domains []string
	f.replica.View(func(cluster *state.State) { domains = slices.Clone(cluster.Domains) })
	bookings := map[string][]*pb.Booking{}
	for i, answer := range askDomains[*pb.Bookings](ctx, f.conn, domains, bus.Bookings, &pb.BookingsRequest{Position: uint64(position)}) {
		bookings[domains[i]] = answer.GetBookings()
	}
	return bookings
}

// imagine answers a question that no other asker shares.
func (f *forecaster) imagine(ctx context.Context, extraSteps int, answer func(*forecast.Scene) error) error {
	return f.inTurn(ctx, func() error {
		scene, _, err := f.capture(ctx, extraSteps)
		if err != nil {
			return err
		}
		return answer(scene)
	})
}

func (f *forecaster) outlookFor(ctx context.Context, asked *question) (*outlook, error) {
	o := f.last.Load()
	if o.answers(asked) && len(o.unadvised(asked)) == 0 {
		return o, nil
	}
	err := f.inTurn(ctx, func() (err error) {
		if o = f.last.Load(); !o.answers(asked) {
			if o, err = f.renew(ctx); err != nil {
				return err
			}
		}
		return o.advise(asked)
	})
	if err != nil && o.answers(asked) {
		return o, nil // estimates without advice are better than none
	}
	return o, err
}

func (f *forecaster) renew(ctx context.Context) (*outlook, error) {
	scene, position, err := f.capture(ctx, 0)
	if err != nil {
		return nil, err
	}
	began := time.Now()
	o := &outlook{scene: scene, position: position, advice: map[state.StepID][]*pb.Advice{}}
	if o.forecast, err = o.scene.Forecast(newBudget()); err != nil {
		return nil, err
	}
	cost := time.Since(began)
	o.costly = cost > cheapForecast
	f.last.Store(o)
	time.AfterFunc(max(keepFactor*cost, time.Second), func() { f.last.CompareAndSwap(o, nil) })
	return o, nil
}

// answers says whether the outlook is recent enough for a question. A step that has itself changed always gets a new one.
func (o *outlook) answers(asked *question) bool {
	if o == nil || o.position >= asked.position {
		return o != nil
	}
	for i, id := range asked.steps {
		if !o.costly || !o.forecast.Knows(id, asked.revisions[i]) {
			return false
		}
	}
	return true
}

func (o *outlook) unadvised(asked *question) []state.StepID {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return slices.DeleteFunc(slices.Clone(asked.advised), func(id state.StepID) bool {
		_, found := o.advice[id]
		return found
	})
}

func (o *outlook) adviceFor(id state.StepID) []*pb.Advice {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return o.advice[id]
}

func (o *outlook) advise(asked *question) error {
	spent := newBudget()
	for _, id := range o.unadvised(asked) {
		advice, err := o.scene.Advise(spent, id)
		if err != nil {
			return err
		}
		o.mutex.Lock()
		o.advice[id] = advice
		o.mutex.Unlock()
		if spent() {
			break
		}
	}
	return nil
}
