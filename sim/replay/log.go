package replay

import "github.com/waggle/waggle/internal/forecast"

// What a replay is given.
type (
	// A Log is Requests in order of Start, and the names of their Classes.
	Log = forecast.Log
	// A Request is one unit of work that reached the back end, with its Start, Duration and Class.
	Request = forecast.Request
	// A Skip counts the lines of a log that were passed over for one reason.
	Skip = forecast.Skip
	// Queries holds the features of a log's requests.
	Queries = forecast.Queries
	// A QueryID stands for a request's features in a log's Queries. Zero means none.
	QueryID = forecast.QueryID
	// Config says what a log cannot: a Target, or Targets by class, and the back end's
	// Cores and Workers. Each may be zero, and a size that is zero is fitted from the log.
	Config = forecast.Config
	// A Run is the outcome of one policy at one rate.
	Run = forecast.Run
)
