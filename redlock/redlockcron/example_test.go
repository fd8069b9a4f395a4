package redlockcron_test

import (
	"fmt"
	"log"
	"time"

	"github.com/go-co-op/gocron/v2"

	"github.com/quorumlock/quorumlock/redlock/redlockcron"
	"github.com/quorumlock/quorumlock/redlock/redlocktest"
)

func ExampleNewLocker() {
	nodes := redlocktest.NewCluster()
	defer nodes.Close()

	locker := redlockcron.NewLocker(nodes.Client(), 30*time.Second)
	scheduler, err := gocron.NewScheduler(gocron.WithDistributedLocker(locker))
	if err != nil {
		log.Panic(err)
	}
	ran := make(chan []string)
	report := func() {
		lease := locker.Lease("report") // for its Context and Token
		ran <- lease.Names()
	}
	_, err = scheduler.NewJob(gocron.CronJob("* * * * *", false), gocron.NewTask(report),
		gocron.WithName("report"), gocron.WithStartAt(gocron.WithStartImmediately()))
	if err != nil {
		log.Panic(err)
	}
	scheduler.Start()
	fmt.Println("ran under", <-ran)
	fmt.Println("shutdown:", scheduler.Shutdown())
	// Output:
	// ran under [cron:report]
	// shutdown: <nil>
}
