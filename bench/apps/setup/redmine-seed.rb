# Fills Redmine with three years of a company's work.
# The large tables are written in bulk, which is many times faster than the models.
require './config/environment'

content = JSON.parse(File.read(ARGV[0]))
random = Random.new(1)
pick = ->(list) { list.sample(random: random) }
popular = ->(list) { list[((list.size + 1)**random.rand).to_i - 1] }

Redmine::DefaultData::Loader.load('en')
Setting.login_required = '1'
Setting.gravatar_enabled = '0'
Setting.notified_events = []

ActiveRecord::Base.transaction do
  users = (1..25).map do |n|
    User.create!(login: "user#{n}", firstname: 'User', lastname: n.to_s, mail: "user#{n}@example.test", password: content['Password'])
  end
  role = Role.givable.first
  projects = (1..content['Projects']).map do |n|
    project = Project.create!(name: "Project #{n}", identifier: "project#{n}", description: pick.(content['Issues'])['Body'])
    users.each { |user| Member.create!(project: project, principal: user, roles: [role]) }
    (-10..2).each do |quarter|
      project.versions.create!(name: "1.#{quarter + 10}", effective_date: Date.today + 90 * quarter + 30, status: quarter < 0 ? 'closed' : 'open')
    end
    project
  end

  content['Wiki'].each_with_index do |text, i|
    page = WikiPage.new(wiki: projects[i % projects.size].reload.wiki, title: "Page#{i / projects.size + 1}")
    page.content = WikiContent.new(text: text['Body'], author: pick.(users))
    page.save!
  end

  trackers, priorities, activities = Tracker.ids, IssuePriority.ids, TimeEntryActivity.ids
  open, closed = IssueStatus.where(is_closed: false).ids, IssueStatus.where(is_closed: true).ids
  versions = projects.to_h { |project| [project.id, project.versions.reload.sort_by(&:effective_date)] }
  issues, journals, entries = [], [], []
  now = Time.now
  content['Issues'].each.with_index(1) do |text, id|
    age = 1 - id.fdiv(content['Issues'].size)
    created = now - age * 3.years.to_i
    project = popular.(projects)
    done = random.rand < (age < 0.1 ? 0.3 : 0.88)
    updated = created
    text['Comments'].each do |note|
      updated = [updated + random.rand(3.days.to_i), now].min
      journals << {journalized_id: id, journalized_type: 'Issue', user_id: pick.(users).id, notes: note, created_on: updated}
    end
    random.rand(4).times do
      day = updated.to_date
      user = pick.(users).id
      entries << {project_id: project.id, issue_id: id, user_id: user, author_id: user, hours: random.rand(1..16) / 2.0,
                  activity_id: pick.(activities), spent_on: day, tyear: day.year, tmonth: day.month, tweek: day.cweek,
                  created_on: updated, updated_on: updated}
    end
    version = versions[project.id].find { |v| v.effective_date > created.to_date } if random.rand < 0.5
    issues << {id: id, root_id: id, lft: 1, rgt: 2, project_id: project.id, subject: text['Title'], description: text['Body'],
               tracker_id: pick.(trackers), priority_id: pick.(priorities), status_id: pick.(done ? closed : open),
               author_id: pick.(users).id, assigned_to_id: pick.(users).id, fixed_version_id: version&.id,
               start_date: created.to_date, due_date: created.to_date + random.rand(5..60), done_ratio: done ? 100 : 10 * random.rand(9),
               created_on: created, updated_on: updated, closed_on: done ? updated : nil}
  end
  {Issue => issues, Journal => journals, TimeEntry => entries}.each do |model, rows|
    rows.each_slice(1000) { |slice| model.insert_all!(slice) }
  end
end
%w[issues journals time_entries].each { |table| ActiveRecord::Base.connection.execute("ANALYZE TABLE #{table}") }
