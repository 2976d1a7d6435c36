"""The ensemble scheduler: `ensemble_scheduling` in a config.

An ensemble has no queue, instance or thread. It is a list of *steps*, each a request to another model. A step is
*ready* once the steps that it comes after have answered, and the thread that brought the last of those answers then
*offers* it to its model. A step is *under way* from its offer to its answer. It is *refused* if the offer itself is
turned down, by a full queue or a sequence error, and it *fails* if it is answered with an error later.
"""
