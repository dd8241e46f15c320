package seats

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestNoLimitIsPassedAndEverySeatComesBack(t *testing.T) {
	const size = 16
	hall := New(size)
	var taken atomic.Int32
	var held [5]atomic.Int32
	var requests sync.WaitGroup
	for seed := range uint64(100) {
		requests.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			for range 100 {
				user, seats := random.IntN(len(held)), 1+random.Int32N(size/2)
				ctx, cancel := context.WithCancel(t.Context())
				if random.IntN(4) == 0 {
					go cancel()
				}
				if leave, err := hall.Take(ctx, fmt.Sprint(user), int(seats), false); err == nil {
					if all, own := taken.Add(seats), held[user].Add(seats); all > size || own > size/2 {
						t.Errorf("%d seats are taken, %d by one user", all, own)
					}
					runtime.Gosched()
					taken.Add(-seats)
					held[user].Add(-seats)
					leave()
				}
				cancel()
			}
		})
	}
	if requests.Wait(); hall.taken+len(hall.users)+len(hall.waiting) != 0 {
		t.Errorf("the empty hall is %+v", hall)
	}
}

func TestAFreeSeatGoesToWhoeverHoldsTheFewest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hall, seated := New(4), make(chan string, 3)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var leave func()
		for _, user := range []string{"a", "a", "b", "b"} {
			leave, _ = hall.Take(ctx, user, 1, false)
		}
		for _, user := range []string{"a", "b", "newcomer"} {
			go func() {
				if _, err := hall.Take(ctx, user, 1, false); err == nil {
					seated <- user
				}
			}()
			synctest.Wait()
		}
		leave()
		if user := <-seated; user != "newcomer" {
			t.Errorf("the seat went to %s", user)
		}
	})
}
