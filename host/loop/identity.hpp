// The files that a run reads, as checksums that a later attempt must find unchanged.
#pragma once

#include "host/loop/run.hpp"

namespace trainhost {

/// Saved as "data" in resume.json and run_ending.json. Worked out once.
Json data_identity(const Run& run);

/// Refuses other training rows, another tokenizer or another model than run.source.own had.
void require_same_inputs(const Run& run, const Json& identity, bool has_ended);

/// Whether the validation rows are others than run.source.own had.
bool has_other_validation(const Run& run, const Json& identity);

/// "when checkpoint-5 was saved", for messages.
std::string when_saved(const Run& run);

}  // namespace trainhost
