package pb

func (r *IndexRange) step() uint32 { return max(r.GetStride(), 1) }

func (r *IndexRange) size() uint64 { return uint64((r.GetLast()-r.GetFirst())/r.step()) + 1 }

// Size is the number of tasks.
func (a *Array) Size() (size uint64) {
	for _, r := range a.GetRanges() {
		size += r.size()
	}
	return size
}

// Index is the array index of a step; zero if there is no array.
func (a *Array) Index(step uint32) uint32 {
	for _, r := range a.GetRanges() {
		if uint64(step) < r.size() {
			return r.GetFirst() + step*r.step()
		}
		step -= uint32(r.size())
	}
	return 0
}

// Step is the number of the step with an array index.
func (a *Array) Step(index uint32) (step uint32, ok bool) {
	for _, r := range a.GetRanges() {
		if r.GetFirst() <= index && index <= r.GetLast() {
			offset := index - r.GetFirst()
			return step + offset/r.step(), offset%r.step() == 0
		}
		step += uint32(r.size())
	}
	return 0, false
}

// StepsOf is the number of steps that one of the job's step specs stands for.
func (j *JobSpec) StepsOf(spec *StepSpec) uint64 {
	if j.GetArray() != nil {
		return j.GetArray().Size()
	}
	return uint64(max(spec.GetCount(), 1))
}

// StepCount is the number of steps in the job.
func (j *JobSpec) StepCount() (count uint64) {
	for _, spec := range j.GetSteps() {
		count += j.StepsOf(spec)
	}
	return count
}
